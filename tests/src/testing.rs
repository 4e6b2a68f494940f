//! The scripted model fails loudly.

use crate::support::*;

#[tokio::test]
#[should_panic(expected = "the script for \"main\" ran out at call 2")]
async fn a_script_that_runs_out_fails_the_test() {
    let model = ScriptedModel::new().script("main", [Reply::call("none", "{}")]);
    start(model.clone(), "").await.ask("go").await.unwrap_err();

    model.assert_finished();
}

#[tokio::test]
#[should_panic(expected = "the script for \"main\" has 1 of 2 steps left")]
async fn a_script_that_is_left_over_fails_the_test() {
    let model = ScriptedModel::new().script("main", [say("one"), say("two")]);
    start(model.clone(), "").await.ask("go").await.unwrap();

    model.assert_finished();
}
