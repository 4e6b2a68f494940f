//! `deputize bench`.

use crate::support::cli::Cli;
use crate::support::mock::Mock;
use crate::support::*;

#[tokio::test]
async fn the_keyless_suite_passes_and_writes_every_form_of_result() {
    let (cli, suite) = (
        Cli::new(&[]),
        concat!(env!("CARGO_MANIFEST_DIR"), "/../benches/suites/survey/suite.toml"),
    );
    let mut bench = cli.command(
        crate::support::cli::BINARY,
        "bench --csv trials.csv --report page.html --journal trials.db",
    );
    let table = crate::support::cli::Ran::of(bench.arg(suite).spawn().unwrap()).await.ok();

    assert_eq!(table.matches("9/9").count(), 3, "{table}");
    assert_has!(table, "100% (70 to 100)", "team minus alone");
    let read = |name| std::fs::read_to_string(cli.path().join(name)).unwrap();
    assert_eq!(read("trials.csv").matches(",passed,").count(), 27);
    assert_has!(read("page.html"), "alone against team");
    assert_eq!(
        cli.run("sessions --journal trials.db --json").await.json().as_array().unwrap().len(),
        27
    );
}

#[tokio::test]
async fn a_regression_against_a_baseline_exits_with_1() {
    let answer = Arc::new(Mutex::new("4"));
    let given = answer.clone();
    let mock = Mock::start(move |_| say(*given.lock())).await;
    let suite = format!(
        "tasks = [{{ prompt = '2 + 2?', exact = 4 }}, {{ prompt = 'Any digit?', regex = '[0-9]' }}]
         configurations = [{{ name = 'small', model = 'openai-chat:small', base_url = '{}' }}]",
        mock.url
    );
    let cli = Cli::new(&[("suite.toml", &suite)]);
    write(&cli.path().join("baseline.json"), cli.run("bench suite.toml --json").await.ok());
    cli.run("bench suite.toml --baseline baseline.json").await.ok();

    *answer.lock() = "5";
    cli.run("bench suite.toml").await.ok();
    cli.run("bench suite.toml --baseline baseline.json --tolerance 0.5").await.ok();
    assert_has!(
        cli.run("bench suite.toml --baseline baseline.json").await.failed(1),
        "fell from 100.0% to 50.0%"
    );

    let calls = mock.seen().len();
    assert_has!(
        cli.run("bench suite.toml --baseline suite.toml").await.failed(2),
        "not what `deputize bench --json` prints"
    );
    cli.run("bench suite.toml --report no/such/page.html").await.failed(2);
    assert_eq!(mock.seen().len(), calls);
}

#[tokio::test]
async fn a_bad_suite_is_refused_with_its_line() {
    let cli = Cli::new(&[
        ("a.toml", "repeats = 2\nparalel = 1"),
        ("b.toml", "\n[[tasks]]\nprompt = 'x'\nregex = '('"),
    ]);
    assert_has!(cli.run("bench a.toml").await.failed(2), "a.toml:2", "did you mean \"parallel\"");
    assert_has!(cli.run("bench b.toml").await.failed(2), "b.toml:2", "regex");
}
