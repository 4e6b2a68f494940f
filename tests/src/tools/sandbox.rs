//! The table of `docs/tools.md`: what the sandbox stops and what it does not, under each enforcer.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener};

use deputize::tool::{CommandRunner, Script};

use super::machine::*;
use super::{bash, processes_in, read, run_as, trusting, worker};
use crate::support::cli::{Cli, Ran};
use crate::support::*;

const PYTHON: &str = "python3 -c ''";

#[tokio::test]
async fn writing_outside_is_stopped_and_reading_is_not() {
    for enforcer in enforcers() {
        let (cli, outside) = (Cli::new(&[("own", "")]), folder(&[("keep", "safe")]));
        let path = outside.path().display();
        let script = format!("cat {path}/keep; rm own; echo x > {path}/keep; touch {path}/new");

        assert!(output(&cli, enforcer, "", &script).await.contains("\nsafe"));

        assert_eq!(sh(&outside, "ls; cat keep"), "keep\nsafe", "{enforcer:?}");
        assert!(!cli.path().join("own").exists());
    }
}

fn linux_is_at_least(version: [u32; 2]) -> bool {
    let release = read("/proc/sys/kernel/osrelease");
    release.split('.').take(2).map(|part| part.parse::<u32>().unwrap()).ge(version)
}

#[tokio::test]
async fn a_read_only_agent_writes_nothing_and_finds_no_providers_key() {
    for enforcer in enforcers() {
        let cli = Cli::new(&[("a.txt", "text")]);
        let explore =
            Reply::call("Agent", with(foreground("w"), &json!({ "subagent_type": "Explore" })));
        let script =
            "rm a.txt; echo key:$GEMINI_API_KEY:; grep -c made-up /proc/$PPID/environ | grep -x 1";
        let mut agent = Agent::new(&cli, enforcer, "", vec![explore, bash(script)]).await;
        agent.command.env("GEMINI_API_KEY", "made-up");

        assert_has!(agent.result().await, "exit status: 1", "key::");
        assert_eq!(read(cli.path().join("a.txt")), "text");
    }
}

#[tokio::test]
async fn the_mode_of_a_file_outside_is_kept_only_by_bubblewrap() {
    for enforcer in enforcers() {
        let outside = folder(&[("keep", "")]);

        output(
            &Cli::new(&[]),
            enforcer,
            "",
            &format!("chmod 711 {}/keep", outside.path().display()),
        )
        .await;

        assert_eq!(sh(&outside, "stat -c %a keep") == "711\n", enforcer == Enforcer::Landlock);
    }
}

#[tokio::test]
async fn a_named_pipe_outside_is_closed_only_by_landlock() {
    for enforcer in enforcers() {
        let outside = folder(&[]);
        sh(&outside, "mkfifo pipe");
        let script = format!("exec 3<>{}/pipe && echo opened", outside.path().display());

        let output = output(&Cli::new(&[]), enforcer, "", &script).await;

        assert_eq!(output == "opened", enforcer == Enforcer::Bubblewrap, "{output}");
    }
}

#[tokio::test]
async fn no_kind_of_socket_reaches_a_server_until_the_network_is_opened() {
    let code = "
import sys
from socket import *
tcp, udp = [('127.0.0.1', int(port)) for port in sys.argv[1:]]
for send in [
    lambda: socket().connect(tcp),
    lambda: socket(AF_INET, SOCK_STREAM, 262).connect(tcp),
    lambda: socket(AF_INET6).connect(('::ffff:127.0.0.1', tcp[1])),
    lambda: socket().sendto(b'fast open', MSG_FASTOPEN, tcp),
    lambda: socket(AF_INET, SOCK_DGRAM).sendto(b'datagram', udp),
]:
    try: send()
    except OSError: pass
try: socket(AF_VSOCK)
except PermissionError: print('no other family')";
    for enforcer in enforcers().filter(|_| works(PYTHON)) {
        let cli = Cli::new(&[("send.py", code)]);
        let (tcp, udp) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).unwrap();
        let ports = [tcp.local_addr(), udp.local_addr()].map(|it| it.unwrap().port());
        let script = format!("python3 send.py {} {}", ports[0], ports[1]);
        let heard = || [tcp.accept().is_ok(), udp.recv(&mut [0; 9]).is_ok()];

        assert_eq!(output(&cli, enforcer, "", &script).await, "no other family");
        assert_eq!(heard(), [false; 2], "{enforcer:?}");

        output(&cli, enforcer, "--allow-network", &script).await;
        assert_eq!(heard(), [true; 2], "{enforcer:?}");
    }
}

#[tokio::test]
async fn unix_sockets_are_closed_until_they_are_allowed() {
    if !has_bubblewrap() || !works(PYTHON) {
        return;
    }
    let code = "
import sys
from socket import *
for send in [
    lambda: socket(AF_UNIX).connect(sys.argv[1] + '/stream'),
    lambda: socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', sys.argv[1] + '/datagrams'),
]:
    try: send()
    except PermissionError: print('denied')";
    let (cli, outside) = (Cli::new(&[("send.py", code)]), folder(&[]));
    let _stream = UnixListener::bind(outside.path().join("stream")).unwrap();
    let _datagrams = UnixDatagram::bind(outside.path().join("datagrams")).unwrap();
    let script = format!("python3 send.py {}", outside.path().display());

    assert_eq!(output(&cli, Enforcer::Bubblewrap, "", &script).await, "denied\ndenied");
    let script =
        format!("{script}; python3 -c 'import multiprocessing as m; print(m.Manager().list([1]))'");
    assert_eq!(output(&cli, Enforcer::Bubblewrap, "--allow-unix-sockets", &script).await, "[1]");
}

#[tokio::test]
async fn a_command_can_serve_itself_on_loopback_only_in_bubblewrap() {
    let script = "python3 -c \"from socket import *; s = create_server(('127.0.0.1', 0)); \
        create_connection(s.getsockname()); print('served')\"";
    for enforcer in enforcers().filter(|_| works(PYTHON)) {
        let output = output(&Cli::new(&[]), enforcer, "", script).await;
        assert_eq!(output == "served", enforcer == Enforcer::Bubblewrap, "{output}");
    }
}

#[tokio::test]
async fn other_processes_and_their_shared_memory_are_out_of_sight_in_bubblewrap() {
    let shared = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let script = format!(
        "kill -0 {} || echo alone; test -w {} && echo shared",
        std::process::id(),
        shared.path().display()
    );
    for enforcer in enforcers() {
        let output = output(&Cli::new(&[]), enforcer, "", &script).await;
        assert_eq!(output.ends_with("shared"), enforcer == Enforcer::Landlock, "{output}");
        let is_scoped = enforcer == Enforcer::Bubblewrap || linux_is_at_least([6, 12]);
        assert!(!is_scoped || output.contains("\nalone"), "{output}");
    }
}

#[tokio::test]
async fn ordinary_programs_work() {
    let pool = "import multiprocessing as m, os, pty\nprint(m.get_context('fork').Pool(2).map(abs, [-1, -2]))\n\
        outer, inner = pty.openpty(); os.write(inner, b'typed'); print(os.read(outer, 5))";
    let files = [
        ("pool.py", pool),
        ("test_sum.py", "def test_sum(tmp_path):\n    (tmp_path / 'x').write_text('x')\n"),
        (
            "package.json",
            r#"{ "scripts": { "test": "node --test-reporter=tap --test sum.test.js" } }"#,
        ),
        (
            "sum.test.js",
            "require('node:test')('sum', () => require('node:assert').equal(1 + 1, 2));",
        ),
        ("Cargo.toml", "[package]\nname = 'sum'\nedition = '2021'\n[workspace]"),
        ("src/lib.rs", "#[test] fn sum() { assert_eq!(1 + 1, 2); }"),
    ];
    for (needed, script, expected) in [
        (PYTHON, "python3 pool.py", "[1, 2]\nb'typed'"),
        ("pytest --version", "pytest -q", "1 passed"),
        ("npm --version", "npm test", "# pass 1"),
        ("cargo --version", "cargo test --offline --lib", "1 passed"),
    ] {
        for enforcer in enforcers().filter(|_| works(needed)) {
            let cli = Cli::new(&files);
            let mut agent = Agent::running(&cli, enforcer, "", script).await;
            // Toolchains are found through the user's own home.
            agent.command.envs(
                std::env::vars().filter(|(name, _)| name == "HOME" || name.starts_with("RUSTUP_")),
            );
            agent.command.env("XDG_DATA_HOME", cli.home.path());
            assert_has!(agent.result().await, expected);
        }
    }
}

#[tokio::test]
async fn a_denied_file_and_the_journal_are_hidden_only_by_bubblewrap() {
    let script = "ln -s keys/a.pem link; ln keys/a.pem hard; mv keys moved; echo no >> notes.md; \
        cat */a.pem link hard private/* ~/.vault notes.md; head -c 6 j.db";
    let flags = "--journal j.db --deny Read(/keys/*.pem) --deny Read(private/**) --deny Read(~/.vault) --deny Edit(*.md)";
    for enforcer in enforcers() {
        let cli =
            Cli::new(&[("keys/a.pem", "hush"), ("private/b", "hush"), ("notes.md", "notes\n")]);
        write(&cli.home.path().join(".vault"), "hush");

        let output = output(&cli, enforcer, flags, script).await;

        let changed = read(cli.path().join("notes.md")) != "notes\n";
        let got = [output.contains("hush"), output.contains("SQLite"), changed];
        assert_eq!(got, [enforcer == Enforcer::Landlock; 3], "{output}");
        assert_has!(output, "notes\n");
    }
}

#[tokio::test]
async fn no_command_changes_the_journal_or_plants_a_file_beside_it() {
    if has_bubblewrap() {
        let cli = Cli::new(&[]);
        let script = "for f in j.db j.db-wal j.db-shm j.db-journal; do echo x > $f || rm $f || echo kept; done 2>/dev/null";

        let output = output(&cli, Enforcer::Bubblewrap, "--journal j.db --session s", script).await;

        assert_eq!(output, ["kept"; 4].join("\n"));
        assert_has!(cli.run("show s --journal j.db").await.ok(), "main");
    }
}

#[tokio::test]
async fn a_denied_file_that_was_committed_is_still_in_gits_history() {
    for enforcer in enforcers() {
        let cli = Cli::new(&[("a.pem", "hush")]);
        sh(cli.path(), NEW_REPOSITORY);

        assert_eq!(
            output(&cli, enforcer, "--deny Read(*.pem)", "git show HEAD:a.pem").await,
            "hush"
        );
    }
}

#[tokio::test]
async fn gits_settings_are_kept_only_by_bubblewrap_and_a_commit_still_works() {
    let script = "touch new; git add new && git commit -qm Second; git config core.pager planted; \
        touch .git/hooks/planted; echo planted >> .git/modules/lib/config; echo . > .git/commondir; mv .git/hooks .git/old";
    for enforcer in enforcers() {
        let cli = Cli::new(&[]);
        sh(cli.path(), &format!("{NEW_REPOSITORY} && git init -q --bare .git/modules/lib"));

        output(&cli, enforcer, "", script).await;

        let planted = sh(
            cli.path(),
            "cat .git/config .git/modules/lib/config | grep -c planted; find .git -name planted | wc -l",
        );
        assert_eq!(planted, if enforcer == Enforcer::Landlock { "2\n1\n" } else { "0\n0\n" });
        assert_eq!(sh(cli.path(), "test ! -e .git/commondir && git rev-list --count HEAD"), "2\n");
    }
}

#[tokio::test]
async fn gits_settings_are_kept_after_a_command_has_disguised_the_repository() {
    if has_bubblewrap() {
        let cli = Cli::new(&[]);
        sh(cli.path(), &format!("{NEW_REPOSITORY} && git init -q --bare .git/modules/libs/a"));
        let each = |step| bash(&format!("for d in .git .git/modules/libs/a; do {step}; done"));
        let replies = vec![
            each("mv $d/HEAD $d/H; mv $d/objects $d/o; touch .git/modules/libs/{HEAD,config}"),
            each("for f in config hooks/new commondir; do echo planted >> $d/$f; done"),
        ];

        Agent::new(&cli, Enforcer::Bubblewrap, "", replies).await.result().await;

        assert_eq!(sh(cli.path(), "grep -rl planted .git; true"), "");
    }
}

#[tokio::test]
async fn gits_settings_among_the_workspaces_files_are_not_kept_nor_is_a_path_yet_to_be_made() {
    let script = "for f in .githooks/pre-commit shared nested/.git/config migrations/a; \
        do mkdir -p $(dirname $f); echo '# new' >> $f; done";
    for enforcer in enforcers() {
        let cli = Cli::new(&[(".githooks/pre-commit", ""), ("shared", "")]);
        let settings = "git config core.hooksPath .githooks; git config include.path ../shared";
        sh(cli.path(), &format!("{NEW_REPOSITORY}; {settings}; git init -q nested"));

        let output = output(&cli, enforcer, "--deny Edit(migrations/**)", script).await;

        assert_eq!(output, "(no output)");
    }
}

#[tokio::test]
async fn a_commit_from_a_subfolder_needs_the_repository_to_be_writable() {
    for enforcer in enforcers() {
        let cli = Cli::new(&[("sub/a", "")]);
        sh(cli.path(), NEW_REPOSITORY);
        let script = "echo 2 > a; git commit -qam Second";

        assert_has!(output(&cli, enforcer, "-C sub", script).await, "index.lock");
        let flags = format!("-C sub --allow-write {}/.git", cli.path().display());
        assert_eq!(output(&cli, enforcer, &flags, script).await, "(no output)");
    }
}

#[tokio::test]
async fn without_bubblewrap_the_user_is_warned() {
    let cli = Cli::new(&[]);
    let mut agent = Agent::running(&cli, Enforcer::Landlock, "", "true").await;
    let ran = Ran::of(agent.command.spawn().unwrap()).await;
    assert_has!(ran.err, "bubblewrap does not work here (no namespaces)");
}

#[tokio::test]
async fn without_bubblewrap_a_strict_sandbox_runs_nothing() {
    let cli = Cli::new(&[]);

    assert_has!(
        output(&cli, Enforcer::Landlock, "--strict-sandbox", "touch ran").await,
        "it was not run"
    );
    assert!(!cli.path().join("ran").exists());
}

#[tokio::test]
async fn only_the_strict_sandbox_hides_credentials_and_bounds_memory_and_processes() {
    if !has_bubblewrap() || !works(PYTHON) {
        return;
    }
    let script = "cat ~/.ssh/id ~/.netrc ~/notes; echo; echo $NPM_TOKEN $DATABASE_URL $EDITOR; echo processes $(ulimit -Hu); \
        python3 -c 'import mmap; mmap.mmap(-1, 4100 << 20, mmap.MAP_PRIVATE); print(\"mapped\")' 2>/dev/null";
    for strict in [false, true] {
        let cli = Cli::new(&[]);
        for (file, text) in [(".ssh/id", "hush"), (".netrc", "hush"), ("notes", "open")] {
            write(&cli.home.path().join(file), text);
        }
        let flags = if strict { "--strict-sandbox" } else { "" };
        let mut agent = Agent::running(&cli, Enforcer::Bubblewrap, flags, script).await;
        agent.command.envs([
            ("NPM_TOKEN", "hush"),
            ("DATABASE_URL", "postgres://me:hush@db/x"),
            ("EDITOR", "ed"),
        ]);

        let output = agent.result().await;

        assert_has!(output, "open", "ed\n");
        assert_eq!(output.matches("hush").count(), if strict { 0 } else { 4 }, "{output}");
        assert_eq!(
            [output.contains("processes 2048"), !output.contains("mapped")],
            [strict; 2],
            "{output}"
        );
    }
}

/// Each leaves the command's group, and then makes a file named after how.
const RUNAWAYS: &str = "timeout 600 sh -c 'touch timeout; exec sleep 600' & \
    (setsid sh -c 'touch setsid; exec sleep 600' &); until [ -e timeout -a -e setsid ]; do sleep 0.01; done; touch ready";

#[tokio::test]
async fn g7_a_process_that_leaves_its_group_ends_with_its_command_or_with_the_runtime() {
    let sandboxes = enforcers().map(|it| (it, "")).chain([(Enforcer::Landlock, "--no-sandbox")]);
    for (enforcer, flags) in sandboxes {
        for signal in [None, Some("INT"), Some("KILL")] {
            let cli = Cli::new(&[]);
            let script =
                format!("{RUNAWAYS}; {}", if signal.is_some() { "sleep 600" } else { "exit" });
            let mut agent = Agent::running(&cli, enforcer, flags, &script).await;
            let runtime = agent.command.spawn().unwrap();
            eventually(|| cli.path().join("ready").exists()).await;

            if let Some(signal) = signal {
                assert!(processes_in(cli.path()) > 3);
                sh("/", &format!("kill -{signal} {}", runtime.id().unwrap()));
            }
            Ran::of(runtime).await;

            eventually(|| processes_in(cli.path()) == 0).await;
        }
    }
}

#[tokio::test]
async fn g7_a_stop_ends_processes_that_have_left_their_group() {
    let project = folder(&[]);
    let model = ScriptedModel::new().script("a", [bash(&format!("{RUNAWAYS}; sleep 600"))]);
    let session = start_with(trusting(&project).model(model), "").await;
    session.hire("a").await;
    eventually(|| project.path().join("ready").exists()).await;

    session.stop("a").await.unwrap();

    eventually(|| processes_in(&project) == 0).await;
}

#[tokio::test]
async fn g7_a_process_that_also_clears_its_environment_is_ended_only_by_bubblewrap() {
    let script = "(setsid env -i /bin/sh -c ': > ready; until [ -e go ]; do /bin/sleep 0.01; done; : > late' >/dev/null 2>&1 &); \
        until [ -e ready ]; do sleep 0.01; done";
    for enforcer in enforcers() {
        let cli = Cli::new(&[]);
        output(&cli, enforcer, "", script).await;

        write(&cli.path().join("go"), "");
        eventually(|| processes_in(cli.path()) == 0).await;

        assert_eq!(cli.path().join("late").exists(), enforcer == Enforcer::Landlock);
    }
}

/// Runs each script with a variable set, and keeps those that have ended.
struct Elsewhere(Arc<Mutex<Vec<Script>>>);

impl CommandRunner for Elsewhere {
    fn command(&self, script: &Script) -> std::io::Result<std::process::Command> {
        if script.text == "refuse" {
            return Err(std::io::Error::other("no container"));
        }
        let mut command = std::process::Command::new("sh");
        command.args(["-c", &script.text]).env("PLACE", "elsewhere").current_dir(&script.folder);
        Ok(command)
    }

    fn ended(&self, script: &Script) {
        self.0.lock().push(script.clone());
    }
}

#[tokio::test]
async fn a_hosts_runner_is_given_each_allowed_script_with_its_limits() {
    let (project, ended) = (folder(&[("a.pem", "")]), Arc::new(Mutex::new(Vec::new())));
    let builder = trusting(&project)
        .deny("Read(*.pem)")
        .deny("Bash(rm:*)")
        .command_runner(Elsewhere(ended.clone()));
    let calls = [("echo $PLACE; echo oh >&2", 0), ("sleep 600", 100), ("rm x", 0), ("refuse", 0)]
        .map(|(command, timeout)| ("Bash", json!({ "command": command, "timeout": timeout })));

    let results = run_as(builder, worker(), &calls).await;

    for (result, expected) in
        results.iter().zip(["elsewhere\noh", "timed out", "does not allow", "no container"])
    {
        assert_has!(result, expected);
    }
    let ended = ended.lock();
    assert_eq!((ended.len(), &ended[1].hidden), (2, &vec![project.path().join("a.pem")]));
    assert!(ended[0].writable.contains(&project.path().into()) && ended[0].id != ended[1].id);
}
