//! Task files as spreadsheets and editors save them.

use deputize::harness::Task;

use crate::support::*;

fn load(name: &str, contents: impl AsRef<[u8]>) -> Result<String, String> {
    let folder = folder(&[]);
    write(&folder.path().join(name), contents);
    Task::load_all(folder.path().join(name))
        .map(|tasks| format!("{tasks:?}"))
        .map_err(|error| error.to_string())
}

#[test]
fn every_way_to_save_the_same_tasks_loads_the_same() {
    let clean = "id,prompt,contains\na,\"Café, please\",yes\nb,\"Two\nlines\",no\n";
    let utf16: Vec<u8> =
        "\u{feff}id\tprompt\tcontains\r\na\tCafé, please\tyes\r\nb\t\"Two\nlines\"\tno\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
    let saved = [
        ("windows.csv", format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes()),
        ("mac.csv", clean.replace('\n', "\r").into()),
        ("LOUD.CSV", clean.replace("id,prompt,contains", " ID , Prompt ,CONTAINS").into()),
        ("german.csv", "sep=;\nid;prompt;contains\na;Café, please;yes\nb;\"Two\nlines\";no".into()),
        ("padded.csv", "\n,,,\nid,prompt,contains,\na,\"Café, please\",yes,\n,,,\n\nb,\"Two\nlines\",no,\n,,,\n".into()),
        ("unicode.tsv", utf16),
        ("lines.jsonl", "\u{feff}{\"id\":\"a\",\"prompt\":\"Café, please\",\"contains\":\"yes\"}\r\n\r\n{\"ID\":\"b\",\"prompt\":\"Two\\nlines\",\"contains\":[\"no\"]}".into()),
    ];
    let expected = load("clean.csv", clean).unwrap();
    assert_has!(expected, "Café, please", "Two\\nlines");
    for (name, contents) in saved {
        assert_eq!(load(name, contents).as_ref(), Ok(&expected), "{name}");
    }
}

#[test]
fn a_bad_row_is_named() {
    let cases: [(_, &[u8], _); 8] = [
        ("t.csv", b"prompt,exact\nfine,1\n\n,2\n", "t.csv:4: this task has no prompt"),
        (
            "t.csv",
            b"prompt,exact\nfine,1\nOne, two,3\n",
            "t.csv:3: the cell \"3\" is under no column",
        ),
        ("t.csv", b"prompt,exact\nfine,1\n\"open,2\nmore,3\n", "t.csv:3: a quote is never closed"),
        ("t.csv", b"prompt,regex\nfine,(\n", "t.csv:2: the setting \"regex\""),
        ("t.csv", b"prompt,exatc\nfine,1\n", "did you mean \"exact\""),
        ("t.csv", b"question,exact\nfine,1\n", "one of which is \"prompt\""),
        ("t.csv", b"prompt\nCaf\xe9\n", "save it as UTF-8"),
        (
            "t.jsonl",
            b"{\"prompt\":\"a\"}\n\n{\"prompt\":\n",
            "t.jsonl:3: each line must be one JSON object",
        ),
    ];
    for (name, contents, cause) in cases {
        assert_has!(load(name, contents).unwrap_err(), cause);
    }
}
