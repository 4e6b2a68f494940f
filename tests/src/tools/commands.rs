//! `Bash` and its sandbox.

use deputize::journal::MemoryJournal;
use deputize::tool::Sandbox;

use super::{bash, call, processes_in, read, refused_writes, run_as, trusting, worker};
use crate::support::cli::{BINARY, Cli, Ran};
use crate::support::mock::Mock;
use crate::support::*;

async fn run(builder: RuntimeBuilder, definition: Definition, command: &str) -> String {
    run_as(builder, definition, &[("Bash", json!({ "command": command }))]).await.remove(0)
}

#[tokio::test]
async fn output_keeps_its_order_and_a_failure_has_its_status() {
    let project = folder(&[("here.txt", "")]);

    assert_eq!(
        run(trusting(&project), worker(), "ls; echo warn >&2; cat; echo end").await,
        "here.txt\nwarn\nend"
    );
    assert_eq!(
        run(trusting(&project), worker(), "echo no; exit 3").await,
        "The command failed: exit status: 3\nno"
    );
}

#[tokio::test]
async fn long_output_keeps_both_ends() {
    let project = folder(&[]);

    let output = run(trusting(&project), worker(), "seq 2000000").await;

    assert!(output.len() < 32_000 && output.starts_with("1\n2\n") && output.ends_with("\n2000000"));
    assert_has!(output, "bytes left out");
}

#[tokio::test]
async fn a_command_is_killed_at_its_timeout_and_gives_what_it_had_said() {
    let project = folder(&[]);

    let output =
        call(&project, "Bash", json!({ "command": "echo so far; sleep 600", "timeout": 1000 }))
            .await;

    assert_eq!(output, "The command timed out, and was killed.\nso far");
    eventually(|| processes_in(&project) == 0).await;
}

#[tokio::test]
async fn a_command_ends_in_time_for_its_run_to_read_the_result() {
    let (project, model) =
        (folder(&[]), ScriptedModel::new().script("a", [bash("sleep 600"), say("too slow")]));
    let session = start_with(trusting(&project).model(model), "run_timeout=3s").await;

    session.hire("a").await.outcome().await.unwrap();

    assert_eq!(session.results("a").await, ["The command timed out, and was killed."]);
}

/// A grandchild that writes `late` as soon as `go` exists.
const LURKER: &str = "(bash -c 'touch ready; until [ -e go ]; do sleep 0.01; done; touch late' &) ; until [ -e ready ]; do sleep 0.01; done";

#[tokio::test]
async fn g7_a_commands_grandchild_never_writes_after_a_stop_a_drop_or_the_commands_end() {
    for ending in ["stop", "drop", "exit"] {
        let (project, then) = (folder(&[]), if ending == "exit" { "exit" } else { "sleep 600" });
        let model =
            ScriptedModel::new().script("a", [bash(&format!("{LURKER}; {then}")), say("done")]);
        let session = start_with(trusting(&project).model(model), "").await;
        let task = session.hire("a").await;
        eventually(|| project.path().join("ready").exists()).await;

        match ending {
            "stop" => session.stop("a").await.unwrap(),
            "drop" => drop(session.runtime),
            _ => {}
        }
        let _ended = task.outcome().await;

        write(&project.path().join("go"), "");
        eventually(|| processes_in(&project) == 0).await;
        assert!(!project.path().join("late").exists(), "{ending}");
    }
}

#[tokio::test]
async fn g9_a_command_cut_by_a_crash_is_reported_as_unknown_and_not_run_again() {
    for background in [false, true] {
        let (project, command) = (
            folder(&[]),
            json!({ "command": "echo ran >> log; sleep 600", "run_in_background": background }),
        );
        let model = model_fn(move |request| {
            std::future::ready(Ok(if replies(&request) == 0 {
                Reply::call("Bash", &command)
            } else {
                say(json!(request.messages()).to_string())
            }))
        });
        let first =
            start_with(trusting(&project).model(model).journal(MemoryJournal::new()), "").await;
        first.hire("a").await;
        eventually(|| std::fs::read(project.path().join("log")).is_ok_and(|log| !log.is_empty()))
            .await;
        first.suspend().await;

        let session = first.runtime.resume(first.id()).await.unwrap();
        session.quiet().await.unwrap();

        let ending = Log::of(&session.view()).await.checked().all("run.finished").remove(0);
        assert_has!(ending["outcome"]["text"], "unknown", "whether it took effect");
        assert_eq!(read(project.path().join("log")), "ran\n");
    }
}

#[tokio::test]
async fn a_command_writes_only_to_the_workspace_and_its_temporary_folder() {
    let (project, outside) = (folder(&[]), folder(&[("keep.txt", "safe")]));
    let path = outside.path().display();
    let script = format!(
        "touch {path}/new; echo x > {path}/keep.txt; rm {path}/keep.txt; ln {path}/keep.txt link; touch own $TMPDIR/own && echo $TMPDIR"
    );

    let output = run(trusting(&project), worker(), &script).await;

    assert_eq!(
        (
            read(outside.path().join("keep.txt")).as_str(),
            std::fs::read_dir(&outside).unwrap().count()
        ),
        ("safe", 1)
    );
    assert!(
        project.path().join("own").exists() && !project.path().join("link").exists(),
        "{output}"
    );
    eventually(|| !std::path::Path::new(output.lines().last().unwrap()).exists()).await;
    for sandbox in [Sandbox::new().writable(outside.path()), Sandbox::off()] {
        assert_eq!(
            run(trusting(&project).sandbox(sandbox), worker(), &format!("touch {path}/new")).await,
            "(no output)"
        );
    }
}

#[tokio::test]
async fn tcp_is_closed_until_the_host_opens_it() {
    let (project, server) = (folder(&[]), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let connect = format!(
        "exec 3<>/dev/tcp/127.0.0.1/{} && echo connected",
        server.local_addr().unwrap().port()
    );

    let closed = run(trusting(&project), worker(), &connect).await;
    assert!(
        closed.contains("Connection refused") || closed.contains("Permission denied"),
        "{closed}"
    );
    assert_eq!(
        run(trusting(&project).sandbox(Sandbox::new().network()), worker(), &connect).await,
        "connected"
    );
}

#[tokio::test]
async fn a_read_only_agent_has_a_shell_that_cannot_write_or_else_none() {
    let project = folder(&[("a.txt", "text")]);

    let output = run(trusting(&project), worker().read_only(), "cat a.txt; rm a.txt").await;
    assert!(output.contains("text") && refused_writes(&output) == 1, "{output}");
    assert_has!(
        run(trusting(&project).sandbox(Sandbox::off()), worker().read_only(), "rm a.txt").await,
        "Not run"
    );
    assert_eq!(read(project.path().join("a.txt")), "text");
}

#[tokio::test]
async fn no_providers_key_is_in_a_commands_environment() {
    let mock = Mock::playing(
        [spawn_and_wait("a"), bash("env; cat /proc/$PPID/environ"), say("ok")].map(Into::into),
    )
    .await;
    let config = format!(
        "model = 'lab:x'\n[providers.lab]\nprotocol = 'openai-chat'\nbase_url = '{}'\napi_key_env = 'LAB_KEY'",
        mock.url
    );
    let cli = Cli::new(&[("lab.toml", &config)]);
    let mut command = cli.command(BINARY, "run go --config lab.toml --allow Bash");
    command.envs([("LAB_KEY", "made-up"), ("ANTHROPIC_API_KEY", "made-up"), ("ORDINARY", "kept")]);

    Ran::of(command.spawn().unwrap()).await.ok();

    let environment = mock.seen()[2].results().concat();
    assert!(
        environment.contains("ORDINARY=kept") && !environment.contains("made-up"),
        "{environment}"
    );
}
