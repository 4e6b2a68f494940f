//! Data sets as they are published.

use deputize::harness::{Suite, Template};

use super::*;

async fn run(template: &str, name: &str, data: impl AsRef<[u8]>) -> Result<Results, Error> {
    let files = folder(&[]);
    write(&files.path().join(name), data);
    let tasks = template.parse::<Template>()?.tasks(files.path().join(name))?;
    Suite::new("data").tasks(tasks).configuration(parrot()).run().await
}

const SUMS: &str = "prompt = 'Say {question}'\nnumber = '{answer}'\ngroup = '{topic}'";

#[tokio::test]
async fn every_format_gives_the_same_tasks() {
    let rows = json!([
        { "question": "{answer} 4", "answer": 4, "topic": "even", "other": [1] },
        { "question": "5", "answer": 7, "topic": "odd", "other": [2] },
    ]);
    let formats = [
        ("a.jsonl", format!("{}\r\n\r\n{}", rows[0], rows[1]).into_bytes()),
        ("a.JSON", format!("{rows:#}").into_bytes()),
        ("a.json", json!({ "version": 1, "examples": rows }).to_string().into_bytes()),
        ("a.csv", b",Question,Answer,Topic,Other\n0,{answer} 4,4,even,x\n1,5,7,odd,\n".to_vec()),
        ("a.tsv", b"question\tanswer\ttopic\n{answer} 4\t4\teven\n5\t7\todd".to_vec()),
        ("a.parquet", std::fs::read(fixture("data/sums.parquet")).unwrap()),
        ("a.jsonl.gz", std::fs::read(fixture("data/sums.jsonl.gz")).unwrap()),
    ];
    for (name, data) in formats {
        let results = run(SUMS, name, data).await.unwrap();

        let trials: Vec<_> =
            results.trials.iter().map(|it| json!([it.task, it.answer, it.verdict])).collect();
        assert_eq!(
            json!(trials),
            json!([["1", "Say {answer} 4", "passed"], ["2", "Say 5", "failed"]]),
            "{name}"
        );
        assert_eq!((results.groups["even"][0].passed, results.groups["odd"][0].failed), (1, 1));
    }
}

#[tokio::test]
async fn a_missing_field_names_its_row() {
    let [first, second] = [
        json!({ "question": "a", "answer": 1, "topic": "t" }),
        json!({ "question": "b", "answr": 1, "topic": "t" }),
    ];
    let mut damaged = std::fs::read(fixture("data/sums.parquet")).unwrap();
    damaged[8..60].fill(0xff);

    assert_has!(
        run(SUMS, "a.jsonl", format!("{first}\n\n{second}")).await.unwrap_err(),
        "a.jsonl:3",
        "no field \"answer\"",
        "answr"
    );
    assert_has!(
        run(SUMS, "a.json", json!([first, second]).to_string()).await.unwrap_err(),
        "a.json: row 2"
    );
    assert_has!(
        run(SUMS, "a.csv", "question,answer,topic\nq,,t").await.unwrap_err(),
        "a.csv:2",
        "is empty"
    );
    assert_has!(run(SUMS, "a.parquet", damaged).await.unwrap_err(), "a.parquet: ");
    assert_has!(
        run("promt = '{question}'", "a.csv", "").await.unwrap_err(),
        "did you mean \"prompt\""
    );
}

#[tokio::test]
async fn lists_letters_nested_fields_and_other_braces() {
    let template = "prompt = \"{q.text} {{q}} {\\\"a\\\": {\\\"b\\\": 1}}\\n{options:lettered}\\nAnswer: B\"\nchoice = '{right:letter}'\nregex = '^{q.text} '";
    let row = json!({ "q": { "text": "1+1 (sum)?" }, "options": ["one", "two"], "right": 1 });

    let results = run(template, "a.jsonl", row.to_string()).await.unwrap();

    assert_eq!(
        results.trials[0].answer,
        "1+1 (sum)? {q} {\"a\": {\"b\": 1}}\nA. one\nB. two\nAnswer: B"
    );
    assert_eq!(verdicts(&results), [Verdict::Passed]);
}

#[tokio::test]
async fn a_field_stays_text_in_a_command_however_it_is_quoted() {
    let template = r#"prompt = "Go"
        hidden_files."expected.txt" = "{text}"
        setup = "printf %s {text} > 1"
        command = ['printf %s "{text}" > 2', "printf %s '{text}' > 3", 'test -n "${TMPDIR}"',
                   'for n in 1 2 3; do cmp $n expected.txt || exit 1; done; test ! -e ran']"#;
    let row = json!({ "text": "a  * '; touch ran; ' \"; touch ran; \" $(touch ran) `touch ran` \\\n{text}" });

    let results = run(template, "a.jsonl", row.to_string()).await.unwrap();

    assert_eq!((verdicts(&results), &*results.trials[0].cause), (vec![Verdict::Passed], ""));
    let heredoc =
        run("prompt = 'Go'\ncommand = \"cat <<E\\n{text}\\nE\"", "a.jsonl", row.to_string()).await;
    assert_has!(heredoc.unwrap_err(), "here-document");
}
