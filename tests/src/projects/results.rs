//! What a script gets of a turn.

use super::flags;
use crate::support::cli::Cli;
use crate::support::mock::{Answer, Mock, Seen};
use crate::support::*;

#[tokio::test]
async fn the_result_has_each_delegates_outcome_and_strict_counts_them() {
    let mock = Mock::start(|seen: &Seen| match (&*seen.mail(), seen.replies()) {
        ("go", 0) => spawn_and_wait("good").and_call("Agent", foreground("bad")).into(),
        ("Task of bad" | "fail", _) => Answer::http(400, "{}"),
        _ => say("fine").into(),
    })
    .await;
    let cli = Cli::new(&[]);
    let read = || {
        serde_json::from_slice::<Value>(&std::fs::read(cli.path().join("r.json")).unwrap()).unwrap()
    };

    assert_eq!(
        cli.run(&format!("run go --session s --result r.json {}", flags(&mock))).await.ok(),
        "fine\n"
    );

    let result = read();
    assert_eq!(
        json!([&result["session"], &result["status"], &result["answer"], &result["cost"]]),
        json!(["s", "completed", "fine", null])
    );
    let delegates = result["delegates"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([&it["name"], &it["status"], &it["text"]]));
    assert_eq!(
        delegates.collect::<Value>(),
        json!([["good", "completed", "fine"], ["bad", "failed", ""]])
    );
    assert_eq!(result["usage"], cli.log("s").await.all("turn.finished")[0]["usage"]);
    assert_has!(
        cli.run(&format!("run go --strict {}", flags(&mock))).await.failed(1),
        "1 delegate did not complete"
    );
    cli.run("resume s next --strict").await.ok();

    cli.run(&format!("run fail --result r.json {}", flags(&mock))).await.failed(1);
    assert_eq!(read()["status"], "failed");
    cli.run(&format!("run go --ask Agent --result r.json {}", flags(&mock))).await.failed(3);
    assert_eq!(read()["status"], "paused");
}
