//! Arbitrary text in front matter causes no panic, and never widens an agent's tools.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::load;

/// Text that is thick with YAML's punctuation, and never names a key that grants tools.
fn noise() -> impl Strategy<Value = String> {
    let pieces = [
        "\n",
        "\n",
        "\r\n",
        "\n  ",
        "\n- ",
        "\t",
        " ",
        ": ",
        ":",
        "\"",
        "'",
        "[",
        "]",
        "{",
        "}",
        "|",
        ">",
        "#",
        "*",
        "&a ",
        "!",
        "?",
        ",",
        "\\",
        "--",
        "...",
        "description: ",
        "model: ",
        "user: ",
        "<example>",
        "</example>",
        "Bash",
        "word",
        "é",
        "\u{2028}",
        "\0",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..14)
        .prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn noise_around_a_tool_list_never_widens_it(before in noise(), after in noise()) {
        let text = format!("---\nname: a\ndescription: {before}\ntools: Read\ncolor: {after}\n---\nPrompt");

        let files = load(&[("a.md", &text)]);

        match files.agents() {
            [file] => prop_assert_eq!(&file.definition.tools, &Some(vec!["Read".into()])),
            _ => prop_assert!(!files.diagnostics().is_empty(), "dropped in silence"),
        }
    }

    #[test]
    fn noise_in_a_tool_list_never_means_all_tools(tail in noise()) {
        let files = load(&[("a.md", &format!("---\nname: a\ntools: Read{tail}\n---\n"))]);

        prop_assert!(files.agents().iter().all(|file| file.definition.tools.is_some()));
    }

    #[test]
    fn any_text_is_loaded_skipped_or_reported(text in "(---\n)?(?s:.){0,200}(\n---\n)?") {
        let files = load(&[("a.md", &text)]);

        let refused = files.diagnostics().iter().any(|it| it.level == deputize::definition::Level::Error);
        prop_assert!(files.agents().len() + usize::from(refused) <= 1);
    }
}
