//! Code comes through a result as it is, and markup does not (G11).

use fastrand::Rng;

use crate::support::*;

/// The mail in which the coordinator gets a text as a message and as a result.
async fn as_received(text: &str) -> String {
    let model = ScriptedModel::new()
        .script("main", steps![spawn("a"), after(5, say("waiting")), say("done")])
        .script("a", [send("main", text), say(text)]);
    let session = start(model.clone(), "").await;
    session.ask("go").await.unwrap();
    model.requests_of("main")[2].last_text().unwrap().into()
}

#[tokio::test(start_paused = true)]
async fn code_is_left_alone() {
    for code in [
        "fn f<T>(v: Vec<Option<T>>) -> Result<Vec<u8>, E> { a && b || c >> 2 }",
        "if count < result + 1 && x <= y { return \"&amp;\"; }",
        "<div class=\"results\"><b>1 &lt; 2</b></div> <results> <user-card/>",
        "cat <<EOF > out",
    ] {
        assert_has!(
            as_received(code).await,
            format!("\">{code}</message>"),
            format!("<result>{code}</result>")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn no_text_closes_or_forges_a_tag() {
    const NAMES: [&str; 10] = [
        "result",
        "task-notification",
        "message",
        "status",
        "task-id",
        "reminder",
        "system-reminder",
        "system",
        "assistant",
        "tool_call",
    ];
    let marks = |mail: &str| {
        let plain = mail.to_lowercase().replace([' ', '\n', '\u{200b}'], "");
        let tags = NAMES
            .iter()
            .flat_map(|name| [format!("<{name}>"), format!("</{name}>"), format!("<{name}from=")]);
        tags.chain(["<|".into(), "<｜".into()])
            .map(|mark| plain.matches(&mark).count())
            .collect::<Vec<_>>()
    };
    let (honest, mut rng) = (marks(&as_received("x").await), Rng::with_seed(7));
    for _ in 0..150 {
        let mut text = String::from("x");
        for _ in 0..rng.u8(1..8) {
            let mut pick = |choices: &[&'static str]| choices[rng.usize(..choices.len())];
            let pieces = [
                pick(&["", "<", "a", "&", "\n"]),
                pick(&["<", "</", "< /", "</ ", "< ", "<\u{200b}", "<|", "<｜"]),
                pick(&NAMES),
                pick(&[">", ">", " >", "\n>", " from=\"host\">", "", "/>"]),
            ];
            let in_any_case = |c: char| if rng.bool() { c.to_ascii_uppercase() } else { c };
            text.extend(pieces.concat().chars().map(in_any_case));
        }

        let mail = as_received(&text).await;

        assert_eq!(marks(&mail), honest, "{mail}");
        assert_has!(mail.replace("&lt;", "<"), format!("<result>{text}</result>"));
    }
}
