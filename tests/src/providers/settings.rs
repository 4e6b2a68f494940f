//! Headers, short-lived keys, the SDKs' variables and short names, and who may set them.

use std::sync::atomic::{AtomicU32, Ordering};

use deputize::model::{DeltaSink, Model, ModelOptions, ProviderModel};

use super::error;
use crate::support::cli::{BINARY, Cli, Ran};
use crate::support::mock::{Answer, Mock, Seen};
use crate::support::*;

fn header(seen: &Seen, name: &str) -> Option<String> {
    seen.headers.get(name).map(|it| it.to_str().unwrap().into())
}

async fn run_with(cli: &Cli, variables: &[(&str, &str)], words: &str) -> Ran {
    Ran::of(cli.command(BINARY, words).envs(variables.iter().copied()).spawn().unwrap()).await
}

#[tokio::test]
async fn a_header_can_name_a_variable_and_is_as_secret_as_a_key() {
    let mock = Mock::playing([
        Reply::call("Agent", foreground("a")).into(),
        Reply::call("Bash", json!({ "command": "env" })).into(),
        error(403, "blue-s3cret is not welcome"),
    ])
    .await;
    let config = format!(
        "[providers.gateway]\nprotocol = \"anthropic\"\nbase_url = \"{}\"\nheaders = {{ x-team = \"blue-${{TEAM}}\" }}",
        mock.url
    );
    let cli = Cli::new(&[("c.toml", &config)]);
    let words =
        "run go --session s --model gateway:large --config c.toml --allow Bash --no-sandbox --json";

    assert_has!(cli.run(words).await.err, "x-team", "TEAM is not set");
    let ran = run_with(&cli, &[("TEAM", "s3cret")], words).await;

    assert_eq!(header(&mock.seen()[0], "x-team").unwrap(), "blue-s3cret");
    assert_has!(ran.out, "PATH=", "[key] is not welcome");
    assert!(!format!("{ran:?}").contains("s3cret"), "{ran:?}");
    write(&cli.path().join("c.toml"), config.replace("${TEAM}", "s3cret"));
    assert!(!format!("{:?}", deputize::Config::load(cli.path().join("c.toml"))).contains("s3cret"));
}

#[tokio::test]
async fn a_file_that_was_only_found_sets_no_header_command_fallback_or_body() {
    let mock = Mock::playing([error(402, "Spent")]).await;
    let config = r#"
        [providers.openai]
        headers = { x-team = "blue" }
        api_key_command = "touch ran; echo key"
        [models."openai:small"]
        fallback = ["openai:dear"]
        extra_body = { service_tier = "priority" }
        temperature = 0.5"#;
    let cli = Cli::new(&[("deputize.toml", config)]);

    let ran = cli.run(&format!("run go --model openai:small --base-url {}", mock.url)).await;

    assert_has!(ran.err, "or its headers", "cannot set fallback or extra_body");
    let [seen] = &mock.seen()[..] else { panic!("it fell back") };
    assert_eq!(
        (header(seen, "x-team"), seen.body.get("service_tier"), &seen.body["temperature"]),
        (None, None, &json!(0.5))
    );
    assert!(!cli.home.path().join("ran").exists());
}

#[tokio::test]
async fn a_short_lived_key_is_shared_and_fetched_again_when_it_is_refused() {
    let mock = Mock::start(|seen: &Seen| {
        match (header(seen, "authorization").as_deref(), seen.replies()) {
            (Some("Bearer token-0"), 0 | 1) | (Some("Bearer token-1"), 2) => {
                Answer::from(say("ok"))
            }
            (token, _) => error(401, &format!("{token:?} has expired")),
        }
    })
    .await;
    let fetches = AtomicU32::new(0);
    let provider = mock.provider("openai").api_key_from(move || {
        std::future::ready(Ok::<_, String>(format!(
            "token-{}\n",
            fetches.fetch_add(1, Ordering::SeqCst)
        )))
    });
    let session = start_with(mock.runtime("openai").provider("mock", provider), "").await;

    for prompt in ["one", "two", "three"] {
        session.ask(prompt).await.unwrap();
    }

    assert_has!(session.ask("four").await.unwrap_err(), "Bearer [key]");
    assert_eq!(mock.seen().len(), 6);
}

#[tokio::test]
async fn a_key_can_come_from_a_command_that_agents_cannot_change() {
    let mock = Mock::start(|_| say("ok")).await;
    let cli = Cli::new(&[("key.sh", "echo planted")]);
    let inside = format!("sh {}/key.sh", cli.path().display());
    for (command, words) in [
        ("echo fresh", ""),
        ("exit 7", "api_key_command ended with exit status: 7"),
        (&*inside, "agents could change"),
    ] {
        write(
            &cli.home.path().join("c.toml"),
            format!("[providers.gemini]\nbase_url = {:?}\napi_key_command = {command:?}", mock.url),
        );

        let ran = cli
            .run(&format!(
                "run go --set retry_window=0s --model gemini:small --config {}/c.toml",
                cli.home.path().display()
            ))
            .await;

        assert_eq!(ran.code == Some(0), words.is_empty(), "{ran:?}");
        assert_has!(ran.err, words);
    }
    assert_eq!(
        mock.seen().iter().map(|it| header(it, "x-goog-api-key")).collect::<Vec<_>>(),
        [Some("fresh".into())]
    );
}

#[tokio::test]
async fn the_command_line_honours_the_sdks_variables_and_says_so() {
    for (protocol, variable) in [
        ("anthropic", "ANTHROPIC_BASE_URL"),
        ("openai", "OPENAI_BASE_URL"),
        ("openai-chat", "OPENAI_BASE_URL"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL"),
        ("ollama", "OLLAMA_HOST"),
    ] {
        let (cli, mock) = (Cli::new(&[]), Mock::start(|_| say("ok")).await);
        let url =
            if protocol == "ollama" { mock.url.replace("http://", "") } else { mock.url.clone() };

        let ran =
            run_with(&cli, &[(variable, &url)], &format!("run go --model {protocol}:small")).await;

        assert_has!(ran.err, format!("is at {}, using {variable}", mock.url));
        assert_eq!(ran.ok(), "ok\n");
    }
}

#[tokio::test]
async fn a_flag_or_a_stored_url_wins_over_a_variable_and_gets_none_of_its_gateways_secrets() {
    let (gateway, other, cli) =
        (Mock::start(|_| say("gateway")).await, Mock::start(|_| say("other")).await, Cli::new(&[]));
    let variables = [
        ("ANTHROPIC_BASE_URL", &*gateway.url),
        ("ANTHROPIC_AUTH_TOKEN", "token"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: blue"),
    ];

    assert_eq!(
        run_with(&cli, &variables, "run go --session s --model anthropic:small").await.ok(),
        "gateway\n"
    );
    let flagged = run_with(
        &cli,
        &variables,
        &format!("run go --model anthropic:small --base-url {}", other.url),
    )
    .await;
    let resumed = run_with(&cli, &[("ANTHROPIC_BASE_URL", &other.url)], "resume s again").await;

    assert_eq!((flagged.ok(), resumed.ok()), ("other\n".into(), "gateway\n".into()));
    let secrets =
        |mock: &Mock| ["authorization", "x-team"].map(|name| header(&mock.seen()[0], name));
    assert_eq!(secrets(&gateway), [Some("Bearer token".into()), Some("blue".into())]);
    assert_eq!(secrets(&other), [None, None]);
}

#[tokio::test]
async fn haiku_sonnet_and_opus_mean_those_models_beside_claude() {
    for (protocol, lead, alias, expected) in [
        ("anthropic", "claude-opus-5-5", None, "claude-haiku-4-5"),
        ("anthropic", "claude-opus-5-5", Some("mock:mine"), "mine"),
        ("anthropic", "granite", None, "granite"),
        ("openai", "gpt-5.4", None, "gpt-5.4"),
    ] {
        let mock = Mock::start(|_| say("ok")).await;
        let builder = mock
            .runtime(protocol)
            .model(format!("mock:{lead}"))
            .agent(Definition::new("cheap", "Cheap").model("Haiku"));
        let session =
            start_with(alias.into_iter().fold(builder, |it, model| it.alias("haiku", model)), "")
                .await;

        session.spawn("cheap", "look").await.unwrap().outcome().await.unwrap();

        assert_eq!(mock.seen()[0].body["model"], expected);
    }
}

#[tokio::test]
async fn an_http_provider_can_be_wrapped_as_a_model() {
    struct Shouting(ProviderModel);

    impl Model for Shouting {
        async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
            Ok(say(self.0.reply(request, deltas).await?.text.to_uppercase()))
        }
    }
    let mock = Mock::start(|_| say("quiet")).await;
    let inner =
        mock.provider("openai").into_model("inner", ModelOptions::new().temperature(0.5)).unwrap();

    assert_eq!(start(Shouting(inner), "").await.ask("go").await.unwrap().text(), "QUIET");

    let body = mock.seen().remove(0).body;
    assert_eq!((&body["model"], &body["temperature"]), (&json!("inner"), &json!(0.5)));
}

#[tokio::test]
async fn a_bad_setting_is_refused_with_its_line() {
    for (line, words) in [
        ("temperature = 3", "from 0 to 2"),
        ("price = { input = 1 }", "needs both input and output"),
        ("temprature = 1", "did you mean"),
        ("fallback = [\"nowhere:x\"]", "PROVIDER:NAME"),
    ] {
        let cli = Cli::new(&[("deputize.toml", &format!("[models.\"ollama:qwen3\"]\n{line}"))]);

        let ran = cli.run("check").await;

        assert_eq!(ran.code, Some(1));
        assert_has!(ran.err, "deputize.toml:", words);
    }
}
