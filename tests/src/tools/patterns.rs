//! Which scripts pass the patterns of `Bash`.

use deputize::hook::{Hook, ToolUse};
use deputize::tool::ToolError;

use super::{run_as, worker};
use crate::support::*;

/// Stops each call once its patterns have let it through, so that nothing is run.
struct DryRun;

impl Hook for DryRun {
    async fn before_tool(&self, _: &ToolUse) -> Result<(), ToolError> {
        Err("passed".into())
    }
}

async fn passing<'a>(definition: Definition, commands: &[&'a str]) -> Vec<&'a str> {
    let calls: Vec<_> =
        commands.iter().map(|command| ("Bash", json!({ "command": command }))).collect();
    let results = run_as(Runtime::builder().allow("Bash").hook(DryRun), definition, &calls).await;
    commands
        .iter()
        .zip(results)
        .filter(|(_, result)| result == "Not run: passed")
        .map(|(command, _)| *command)
        .collect()
}

#[tokio::test]
async fn g11_a_compound_command_does_not_pass_on_its_first_word() {
    let definition = || {
        worker().tools(["Bash(git diff:*)", "Bash(ls *)", "Bash(cargo test)", "Bash(make * check)"])
    };
    let allowed = [
        "git diff",
        "git  diff 'a b' -- src/*.rs",
        "git diff 2>&1 | ls",
        "ls; ls && ls\nls",
        "ls ';' \"|\" \\; '$(x)'",
        "cargo test 2>/dev/null",
        "make -j2 check",
    ];
    let refused = [
        "git diff; x",
        "git diff && x",
        "git diff | x",
        "git diff & x",
        "git diff\nx",
        "git diff $(x)",
        "git diff `x`",
        "git diff \"$(x)\"",
        "git diff <(x)",
        "git diff > file",
        "git diff >/dev/null/../../file",
        "git diff >&2file",
        "git difftool",
        "lsof",
        "X=1 ls",
        "(x)",
        "ls 'open",
        "ls \\' ; x ; \\'",
        "ls #'\nx\n'",
        "ls $'\\''; x",
        "'git diff' x",
        "cargo test --all",
        "make; x check",
        "ls\\\nof",
    ];

    assert_eq!(passing(definition(), &allowed).await, allowed);
    assert_eq!(passing(definition(), &refused).await, [""; 0]);
}

#[tokio::test]
async fn a_denied_command_is_caught_anywhere_in_a_script() {
    let commands =
        ["ls; rm x", "/bin/rm x", "env rm x", "r\"\"m x", "\\rm x", "$R x", "r? x", "rmdir x"];

    assert_eq!(passing(worker().deny(["Bash(rm:*)"]), &commands).await, ["rmdir x"]);
}

#[tokio::test]
async fn a_quoted_here_document_is_plain_text() {
    let definition = || worker().tools(["Bash(git commit:*)", "Bash(git status)"]);
    let allowed = [
        "git commit -m \"$(cat <<'EOF'\nSubject\n\nBody\nEOF\n)\"",
        "git commit -m \"$(cat <<'EOF'\nDon't run $(x) or `y` (1) :) \"now\" #3 \\\n\nEOF\n   )\" && git status",
        "git commit --message=\"$(cat <<\"END\"\nText\nEND\n)\"",
        "git commit -F - <<'EOF'\n$(x) isn't run\nEOF\ngit status",
    ];
    let refused = [
        "git commit -m \"$(cat <<EOF\n$(x)\nEOF\n)\"",
        "git commit -m \"$(cat <<'EOF'\nText\nEOF\nx\n)\"",
        "git commit -m \"$(cat <<'EOF'\nText\nEOF\nx\nEOF\n)\"",
        "git commit -m \"$(cat <<'EOF'\nEOF)\"; x; \"\nEOF\n)\"",
        "git commit -m \"$(cat <<'EOF' | x\nText\nEOF\n)\"",
        "git commit -m \"$(cat secret <<'EOF'\nText\nEOF\n)\"",
        "git commit -m $(cat <<'EOF'\nText\nEOF\n)",
        "git commit -F - <<EOF\n$(x)\nEOF",
        "git commit -F - <<'EOF' \"$(x)\"\nText\nEOF",
        "git commit -F - <<'EOF'\nText\nEOF\nx",
        "git commit -F - <<'EOF' > file\nText\nEOF",
    ];

    assert_eq!(passing(definition(), &allowed).await, allowed);
    assert_eq!(passing(definition(), &refused).await, [""; 0]);
}

#[tokio::test]
async fn text_that_a_builtin_would_expand_passes_no_pattern() {
    let names =
        ["test", "printf", "read", "declare", "let", "eval", "trap", "command", "wait", "echo"];
    let definition = || worker().tools(names.map(|name| format!("Bash({name}:*)")));
    let allowed = ["test -f 'a b'", "printf '[%s] $5\\n' '$(x)'", "echo 'a[$(x)]'", "read name"];
    let refused = [
        "test -v 'a[$(x)]'",
        "command test -v 'a[`x`]'",
        "echo 'a[$(x)]'; test -v 'b[_]'",
        "test *",
        "printf -v 'a[$(x)]' y",
        "printf -v RANDOM 'a[\\x24(x)]'",
        "read 'a[$(x)]'",
        "declare -a 'a=($(x))'",
        "wait -p 'a[$(x)]'",
        "echo 'a[$(x)]'; let _",
        "eval echo",
        "trap 'x' EXIT",
        "test -v \"$(cat <<'EOF'\na[$(x)]\nEOF\n)\"",
    ];

    assert_eq!(passing(definition(), &allowed).await, allowed);
    assert_eq!(passing(definition(), &refused).await, [""; 0]);
}

#[tokio::test]
async fn with_only_denials_a_script_passes_unless_a_command_is_denied_or_cannot_be_named() {
    let definition = || worker().deny(["Bash(rm:*)", "Bash(git push:*)"]);
    let allowed = [
        "for f in *.rs; do wc -l \"$f\" > \"${f%.rs}.txt\"; done # count",
        "if [ -f \"$HOME/x\" ]; then (cd src && make -j$(nproc)); else echo `date` $((1 + 2)); fi",
        "X=$(pwd) cargo test \\\n  --all 2>&1 | tee log",
        "case $1 in a|b) echo ${2:-$(pwd)};; *) diff <(ls) <(ls -a);; esac",
        "cat > notes <<EOF\nrm is in $(which rm)\nEOF",
        "python3 - <<'EOF'\nprint('$(rm x)')\nEOF",
        "git commit -m 'rm the old one'; git log $range; echo rm",
        "f() { ls; }; trap 'echo bye' EXIT; timeout 5 cargo test $name",
        "bash -c 'ls; pwd'; sh test.sh; bash --version",
        "[[ -n $x && $y == z* ]] && find . -exec wc {} +",
    ];
    let refused = [
        "echo $(rm x)",
        "echo \"`rm x`\"",
        "echo ${x:-$(rm x)}",
        "echo $((1 + $(rm x)))",
        "cat <(rm x)",
        "ls > $(rm x)",
        "cat <<EOF\n'$(rm x)'\nEOF",
        "cat <<EOF\n$(\nrm x)\nEOF",
        "cat <<EOF\nEO\\\nF\nrm x\nEOF",
        "cat <<'EOF' \"$(rm x)\"\nEOF",
        "x=$(rm x)",
        "x=(a $(rm x))",
        "f() { rm x; }",
        "while true; do if true; then (rm x); fi; done",
        "case x in x) rm x;; esac",
        "[[ $(rm x) ]]",
        "find . -exec rm {} +",
        "trap 'ls; rm x' EXIT",
        "eval \"$x\"",
        "$(which rm) x",
        "env -i $x",
        "timeout 5 bash -lc 'ls; rm x'",
        "echo 'rm x' | sh",
        "sh -c \"$x\"",
        "{rm,x}",
        "$'\\x72m' x",
        "r\\\nm x",
        "git $verb origin",
        "git {push,origin}",
        "x='a[$(rm x)]'; echo $((x))",
        "echo \\$'\\'; rm x; '\\'",
        "echo 'open",
    ];

    assert_eq!(passing(definition(), &allowed).await, allowed);
    assert_eq!(passing(definition(), &refused).await, [""; 0]);
}

#[tokio::test]
async fn options_and_pipes_do_not_hide_a_denied_command() {
    let refused = [
        "env -u X $c",
        "env -iu X A=1 nice -n 5 $c",
        "env -S 'zap x'",
        "timeout -s KILL 5 $c",
        "timeout -s KILL 5 bash -o pipefail -c zap",
        "find . -exec sh -c 'zap x' \\;",
        "xargs -I % sh -c 'zap %'",
        "echo zap | bash -s x",
        "echo zap | bash -eo pipefail",
        "echo zap | bash /dev/stdin",
        "source <(echo zap)",
        "echo zap | . /dev/stdin",
        "git -C . push",
        "git --no-pager -c a=b --git-dir .git push",
        "git -C \"$PWD\" $verb",
        "rg --pre zap x",
        "[[ $a =~ (a|$(zap)) ]]",
    ];

    let definition = worker().deny(["Bash(zap:*)", "Bash(git push:*)"]);
    assert_eq!(passing(definition, &refused).await, [""; 0]);
}

#[tokio::test]
async fn a_denial_lets_harmless_scripts_through() {
    let allowed = [
        "echo \"${a:-x} ${b:-y} ${c:-z} ${d:-w}\"",
        "echo \"$(python -c 'print(len([x for x in range(3)]), str(\"a\"), int(2), abs(3), min([1]), max([2]))')\"",
        "echo \"$(ls | wc -l) (a) (b) [c] $(date) $(pwd) $(( (1+2)*(3) )) (x) (y)\"",
        "[[ $a =~ ^(a|b)$ ]]",
        "rg zap src; pip show zap; pip show bash",
        "git -C \"$PWD\" status; git --no-pager stash push",
        "env -u X ls $a; timeout -s KILL 5 ls $a; rm -f \"$a\"",
        "source .venv/bin/activate; bash -e test.sh -s; tar -C . -cf $a b; command -v bash",
    ];

    let definition = worker().deny(["Bash(zap:*)", "Bash(git push:*)"]);
    assert_eq!(passing(definition, &allowed).await, allowed);
}

#[tokio::test]
async fn no_script_hangs_or_crashes_the_grammar() {
    let nested = |open: &str, close: &str| {
        [20, 390, 20_000].map(|it| format!("{}rm{}", open.repeat(it), close.repeat(it)))
    };
    let pairs = [
        ("$(", ")"),
        ("\"$(", ""),
        ("(", ""),
        ("{ ", "; }"),
        ("${a[", "]}"),
        ("$((", ""),
        ("$((a) )", ""),
        ("$(')'", ")"),
        ("${a[\\]\\}", "]}"),
        ("if ", ""),
        ("case a in a) ", " esac"),
    ];
    let mut scripts: Vec<String> =
        pairs.into_iter().flat_map(|(open, close)| nested(open, close)).collect();
    scripts.extend(
        ["rm <<''", "rm $(a <<  ", "rm 99999999999>x", "rm ~99999999999999999999999"]
            .map(String::from),
    );
    let scripts: Vec<&str> = scripts.iter().map(String::as_str).collect();

    assert_eq!(passing(worker().deny(["Bash(rm:*)"]), &scripts).await, [""; 0]);
}
