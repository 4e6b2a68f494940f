//! `Read`, `Glob` and `Grep`.

use super::{call, run_as, worker};
use crate::support::*;

fn project() -> tempfile::TempDir {
    folder(&[
        ("src/lib.rs", "fn one() {}\r\n// TODO: two\r\nfn three() {}"),
        ("src/deep/more.rs", "// todo later\n"),
        ("notes.md", "TODO\nTODO\n"),
        (".env", "TODO=secret\n"),
        ("image.png", "TODO\0\0"),
    ])
}

#[tokio::test]
async fn read_numbers_lines_and_pages() {
    let project = project();
    let read = async |arguments| call(&project, "Read", arguments).await;

    assert_eq!(
        read(json!({ "file_path": "src/lib.rs" })).await,
        "     1\tfn one() {}\n     2\t// TODO: two\n     3\tfn three() {}"
    );
    let absolute = project.path().join("src/lib.rs");
    assert_eq!(
        read(json!({ "file_path": absolute, "offset": 2, "limit": 1 })).await,
        "     2\t// TODO: two\n[There is more. Read on with offset 3.]"
    );
    assert_eq!(read(json!({ "file_path": "src" })).await, "src/deep/\nsrc/lib.rs");
    assert_has!(read(json!({ "file_path": "image.png" })).await, "not a text file");
    assert_has!(read(json!({ "file_path": "gone.rs" })).await, "Find files with Glob");
}

#[tokio::test]
async fn glob_and_grep_take_claude_codes_parameters() {
    let project = project();
    for (tool, arguments, expected) in [
        ("Glob", json!({ "pattern": "**/*.rs" }), "src/deep/more.rs\nsrc/lib.rs"),
        ("Glob", json!({ "pattern": "*.rs", "path": "src/deep" }), "src/deep/more.rs"),
        ("Glob", json!({ "pattern": "*.py" }), "No files found."),
        ("Grep", json!({ "pattern": "TODO" }), ".env\nnotes.md\nsrc/lib.rs"),
        (
            "Grep",
            json!({ "pattern": "todo", "-i": true, "type": "rust" }),
            "src/deep/more.rs\nsrc/lib.rs",
        ),
        (
            "Grep",
            json!({ "pattern": "TODO", "glob": "*.md", "output_mode": "count" }),
            "notes.md:2\n[2 matching lines in 1 files.]",
        ),
        (
            "Grep",
            json!({ "pattern": "two$", "output_mode": "content", "-A": 1 }),
            "src/lib.rs:2:// TODO: two\nsrc/lib.rs-3-fn three() {}",
        ),
        ("Grep", json!({ "pattern": "one.*three", "multiline": true }), "src/lib.rs"),
    ] {
        assert_eq!(call(&project, tool, arguments.clone()).await, expected, "{arguments}");
    }
    assert_has!(call(&project, "Grep", json!({ "pattern": "(" })).await, "unclosed group");
}

#[tokio::test]
async fn output_is_bounded_and_says_how_to_go_on() {
    let project =
        folder(&[("wide.txt", &"x".repeat(3_000_000)), ("tall.txt", &"line\n".repeat(500_000))]);
    for (tool, arguments, note) in [
        ("Read", json!({ "file_path": "wide.txt" }), "[line cut]"),
        ("Read", json!({ "file_path": "tall.txt", "limit": 400_000 }), "Read on with offset"),
        ("Grep", json!({ "pattern": "line", "output_mode": "content" }), "Go on with offset 250"),
    ] {
        let output = call(&project, tool, arguments).await;
        assert!(output.len() < 32_000 && output.contains(note), "{output}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn no_path_or_link_leads_out_of_the_workspace() {
    let root = folder(&[
        ("outside/secret.txt", "hush"),
        ("inside/own.txt", "mine"),
        ("inside-too/secret.txt", "hush"),
    ]);
    let (inside, outside) = (root.path().join("inside"), root.path().join("outside"));
    std::os::unix::fs::symlink(&outside, inside.join("folder")).unwrap();
    std::os::unix::fs::symlink(outside.join("secret.txt"), inside.join("file")).unwrap();
    let absolute = outside.join("secret.txt");

    for path in [
        "../outside/secret.txt",
        "../inside-too/secret.txt",
        "folder/secret.txt",
        "folder/none",
        "file",
        "..",
        absolute.to_str().unwrap(),
    ] {
        for (tool, arguments) in [
            ("Read", json!({ "file_path": path })),
            ("Glob", json!({ "pattern": "*", "path": path })),
            ("Grep", json!({ "pattern": "", "path": path })),
        ] {
            assert_has!(call(&inside, tool, arguments).await, "outside the workspace");
        }
    }
    assert_has!(
        call(&inside, "Glob", json!({ "pattern": "../*/*" })).await,
        "outside the workspace"
    );
    assert_eq!(call(&inside, "Glob", json!({ "pattern": "**/*" })).await, "own.txt");
    assert_eq!(call(&inside, "Grep", json!({ "pattern": "hush" })).await, "No matches found.");
}

#[tokio::test]
async fn what_may_not_be_read_may_not_be_searched() {
    let project = project();
    let calls = [
        ("Read", json!({ "file_path": "src/../.env" })),
        ("Read", json!({ "file_path": "notes.md" })),
        ("Read", json!({ "file_path": "src/deep/more.rs" })),
        ("Grep", json!({ "pattern": "secret" })),
    ];
    let definition = worker().tools(["Read(src/**)", "Read(.env)", "Grep"]).deny(["Read(.env)"]);

    let results = run_as(Runtime::builder().workspace(project.path()), definition, &calls).await;

    for (result, expected) in
        results.iter().zip(["does not allow", "does not allow", "todo later", "No matches"])
    {
        assert_has!(result, expected);
    }
}

#[tokio::test]
async fn a_search_skips_what_git_ignores() {
    let project = folder(&[
        (".git/info/exclude", "mine"),
        (".gitignore", "\u{feff}*.log\r\n/build/\r\n"),
        (".ignore", "!wanted.log\n.*ignore"),
        ("src/.gitignore", "!kept.log"),
        ("vendor/.git/HEAD", ""),
    ]);
    for file in [
        "mine",
        "a.log",
        "wanted.log",
        "build/a",
        "src/build/a",
        "src/kept.log",
        "src/b.log",
        "vendor/c.log",
    ] {
        write(&project.path().join(file), "");
    }

    let found = call(&project, "Glob", json!({ "pattern": "*" })).await;

    assert_eq!(found, "src/build/a\nsrc/kept.log\nvendor/c.log\nwanted.log");
    assert_eq!(
        call(project.path().join("src"), "Glob", json!({ "pattern": "*.log" })).await,
        "kept.log"
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn no_ignore_file_hangs_a_search() {
    let project = folder(&[("inner/deep/a.txt", "text")]);
    let odd_files = "mkdir -p .git/info; mkfifo .ignore .git/info/exclude inner/commondir; ln -s /dev/zero inner/.gitignore; \
        echo 'gitdir: .' > inner/.git; truncate -s 1T inner/deep/.gitignore";
    super::machine::sh(&project, odd_files);

    for (tool, arguments) in [
        ("Glob", json!({ "pattern": "*.txt" })),
        ("Grep", json!({ "pattern": "text" })),
        ("Read", json!({ "file_path": "deep" })),
    ] {
        assert_has!(call(project.path().join("inner"), tool, arguments).await, "deep/a.txt");
    }
}
