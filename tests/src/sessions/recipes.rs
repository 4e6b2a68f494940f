//! Taking up, from the library, a session that the command line began, and the reverse.

use deputize::journal::SqliteJournal;
use deputize::recipe::Recipe;

use crate::support::cli::{BINARY, Cli, Ran};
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

#[tokio::test]
async fn the_command_line_spends_no_approval_of_a_programs_session_and_gives_it_no_file_tools() {
    let mock = Mock::playing([nap(0), say("first"), say("second")].map(Into::into)).await;
    let cli = Cli::new(&[]);
    let program = || {
        let builder = led_by_all_tools("openai-chat:m").base_url(&mock.url).without_file_tools();
        let journal = SqliteJournal::open(cli.path().join("j.db")).unwrap();
        let nap = Tool::from_fn("nap", "Naps.", |_: Value| async { Ok("rested") });
        builder.workspace(cli.path()).tool(nap).ask("nap").journal(journal).build().unwrap()
    };
    let runtime = program();
    runtime.session().id("s").await.unwrap().ask("go").await.unwrap_err();
    runtime.shutdown().await;
    let resume = async |prompt: &str| {
        let mut command = cli.command(BINARY, &format!("resume s {prompt} --journal j.db"));
        Ran::of(command.env("OPENAI_BASE_URL", &mock.url).spawn().unwrap()).await
    };

    assert_has!(cli.run("approve s 1 --journal j.db").await.err, "the program that started it");
    assert_has!(resume("").await.failed(2), "a request waits");

    let runtime = program();
    runtime.resume("s").await.unwrap().finished().await.unwrap();
    runtime.shutdown().await;
    assert_has!(mock.seen()[1].body, "rested");
    assert_has!(resume("again").await.err, "another program started this session");
    assert!(!mock.seen()[2].body.to_string().contains("\"Read\""));
}
