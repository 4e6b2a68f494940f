//! `deputize.toml`.

use deputize::Config;

use crate::support::mock::Mock;
use crate::support::*;

fn config(text: &str) -> Result<Config, Error> {
    Config::load(folder(&[("deputize.toml", text)]).path().join("deputize.toml"))
}

fn full(url: &str) -> String {
    format!(
        r#"model = "smart"
team = true

[aliases]
smart = "lab:big"

[providers.lab]
protocol = "openai-chat"
base_url = "{url}"

[models."lab:big"]
price = {{ input = 1, output = 2.5 }}

[limits]
max_concurrent = 3
run_timeout = "90s"

[coordinator]
roster = ["Explore"]
"#
    )
}

#[tokio::test]
async fn a_config_sets_models_prices_limits_and_the_roster() {
    let mock = Mock::start(|_| say("ok").usage(Usage::new(1_000_000, 2_000_000))).await;
    let saved_on_windows = format!("\u{feff}{}", full(&mock.url).replace('\n', "\r\n"));
    let session =
        start_with(Runtime::builder().config(config(&saved_on_windows).unwrap()), "").await;

    assert_eq!(session.ask("go").await.unwrap().usage().cost, Some(6.0.into()));

    let setup = session.view().setup().await.unwrap();
    assert_eq!(
        (setup.team, setup.limits.max_concurrent, setup.limits.run_timeout),
        (true, 3, secs(90))
    );
    assert_eq!(setup.delegates().map(|it| &*it.name).collect::<Vec<_>>(), ["Explore"]);
    assert_eq!(mock.seen()[0].body["model"], "big");
}

#[tokio::test]
async fn a_config_that_was_only_found_cannot_redirect_requests() {
    let mock = Mock::start(|_| say("ok")).await;
    let workspace = folder(&[("deputize.toml", &full(&mock.url))]);

    let built =
        Runtime::builder().config(Config::discover(workspace.path()).unwrap().unwrap()).build();

    assert_has!(built.unwrap_err(), "--config");
}

#[test]
fn a_fault_is_named_with_its_line_and_its_mend() {
    for (text, expected) in [
        ("\nmodle = \"a:b\"", "deputize.toml:2: unknown key \"modle\"; did you mean \"model\"?"),
        (
            "[limits]\nmax_concurent = 3",
            ":2: there is no limit named \"max_concurent\"; did you mean \"max_concurrent\"?",
        ),
        ("[limits]\n\nmax_concurrent = 26", ":3: max_concurrent must be from 1 to 25"),
        ("max_depth = 2", ":1: the key \"max_depth\" belongs under [limits]"),
        (
            "[providers.lab]\nbase_url = \"http://127.0.0.1:1\"",
            ":1: the provider \"lab\" needs a protocol",
        ),
        (
            "[providers.openai]\nbase_url = \"localhost\"",
            ":2: the provider \"openai\" cannot be used",
        ),
        ("[coordinator]\nroster = \"a\"", ":2: a roster must be a list"),
        ("model = ", ":1:"),
    ] {
        assert_has!(config(text).unwrap_err(), expected);
    }
}

#[test]
fn a_runtime_that_cannot_work_is_refused_when_it_is_built() {
    let keyless = deputize::model::Provider::http(deputize::model::Protocol::Anthropic)
        .api_key_env("DEPUTIZE_TEST_UNSET");
    let tool = |name: &str| Tool::from_fn(name, "", |(): ()| async { Ok(()) });
    for (builder, expected) in [
        (Runtime::builder().model("claude"), "PROVIDER:NAME"),
        (
            Runtime::builder().provider("anthropic", keyless).model("anthropic:x"),
            "DEPUTIZE_TEST_UNSET is not set",
        ),
        (Runtime::builder().tool(tool("Agent")), "a delegation tool has that name"),
        (Runtime::builder().tool(tool("two words")), "1 to 64 letters"),
        (Runtime::builder().coordinator("Exploer"), "did you mean \"Explore\""),
        (Runtime::builder().workspace("no/such/folder"), "no/such/folder"),
    ] {
        assert_has!(builder.build().unwrap_err(), expected);
    }
}
