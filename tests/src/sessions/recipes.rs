//! Taking up, from the library, a session that the command line began.

use deputize::journal::SqliteJournal;
use deputize::recipe::Recipe;

use crate::support::cli::Cli;
use crate::support::mock::Mock;
use crate::support::*;

#[tokio::test]
async fn an_embedder_goes_on_with_the_command_lines_model_and_permissions() {
    let write = Reply::call("Write", json!({ "file_path": "note.txt", "content": "kept" }));
    let mock = Mock::playing([say("first"), write, say("second")].map(Into::into)).await;
    let cli = Cli::new(&[("team/scribe.md", "---\ndescription: Writes\n---\nWrite.")]);
    let flags =
        format!("--model openai-chat:m --base-url {} --agents team --agent scribe", mock.url);
    cli.run(&format!("run {flags} --allow Write --journal j.db --session s one")).await.ok();

    let journal = SqliteJournal::open(cli.path().join("j.db")).unwrap();
    let stored =
        Runtime::builder().journal(journal.clone()).build().unwrap().view("s").await.unwrap();
    let recipe = Recipe::of_session(&stored).await.unwrap();
    let runtime = recipe.builder().unwrap().journal(journal).build().unwrap();
    let turn = runtime.resume("s").await.unwrap().ask("two").await.unwrap();

    assert_eq!(turn.text(), "second");
    assert_eq!(std::fs::read_to_string(cli.path().join("note.txt")).unwrap(), "kept");
    assert!(recipe.agents[0].is_absolute(), "{recipe:?}");
}
