//! A2A 0.3, as changes to the JSON of 1.0. Only the fields that we read or write are carried over.

use serde_json::{Map, Value, json};

/// In a card's extensions: a message that is sent again under its id starts nothing.
pub(crate) const TAKES_REPEATS: &str = "urn:deputize:a2a:repeatable-messages";

/// Each as 1.0 names it, and as 0.3 did.
pub(crate) const METHODS: [(&str, &str); 5] = [
    ("SendMessage", "message/send"),
    ("SendStreamingMessage", "message/stream"),
    ("GetTask", "tasks/get"),
    ("CancelTask", "tasks/cancel"),
    ("SubscribeToTask", "tasks/resubscribe"),
];

/// What a response holds: 1.0 has each under a key, and 0.3 gives each a `kind`.
const KINDS: [(&str, &str); 4] = [
    ("task", "task"),
    ("message", "message"),
    ("statusUpdate", "status-update"),
    ("artifactUpdate", "artifact-update"),
];

/// The same in both versions.
const PLAIN_FIELDS: [&str; 9] = [
    "id",
    "contextId",
    "taskId",
    "messageId",
    "artifactId",
    "name",
    "append",
    "lastChunk",
    "historyLength",
];

/// The 1.0 form of the parameters of a call, or of a task.
pub(crate) fn upgrade(old: &Value) -> Value {
    change(old, |key, value| {
        let text = value.as_str().unwrap_or_default().to_uppercase().replace('-', "_");
        Some(match key {
            "role" => (key, format!("ROLE_{text}").into()),
            "state" if text == "UNKNOWN" => (key, "TASK_STATE_UNSPECIFIED".into()),
            "state" => (key, format!("TASK_STATE_{text}").into()),
            "blocking" => ("returnImmediately", (value == false).into()),
            "pushNotificationConfig" => {
                ("taskPushNotificationConfig", json!({ "url": value.get("url") }))
            }
            "parts" => (key, each(value, upgrade_part)),
            "history" | "artifacts" => (key, each(value, upgrade)),
            "message" | "status" | "artifact" | "configuration" => (key, upgrade(value)),
            _ => return None,
        })
    })
}

/// The 0.3 form of the same. `kind` is what it is, if it needs to say so.
pub(crate) fn downgrade(new: &Value, kind: Option<&str>) -> Value {
    let mut old = change(new, |key, value| {
        let text = value.as_str().unwrap_or_default();
        let word = |prefix| text.trim_start_matches(prefix).to_lowercase().replace('_', "-");
        Some(match key {
            "role" => (key, word("ROLE_").into()),
            "state" => (key, word("TASK_STATE_").into()),
            "timestamp" => (key, value.clone()),
            "returnImmediately" => ("blocking", (value == false).into()),
            "parts" => (key, each(value, downgrade_part)),
            "history" => (key, each(value, |it| downgrade(it, Some("message")))),
            "artifacts" => (key, each(value, |it| downgrade(it, None))),
            "message" => (key, downgrade(value, Some("message"))),
            "status" | "artifact" | "configuration" => (key, downgrade(value, None)),
            _ => return None,
        })
    });
    if let Some((fields, kind)) = old.as_object_mut().zip(kind) {
        fields.insert("kind".into(), kind.into());
    }
    old
}

/// The 1.0 form of what a send, or one event of a stream, gives.
#[cfg(feature = "a2a")]
pub(crate) fn upgrade_response(old: &Value) -> Value {
    let known = KINDS.iter().find(|(_, kind)| old.get("kind").is_some_and(|it| it == kind));
    // Some leave it out.
    let guess = if old.get("parts").is_some() { "message" } else { "task" };
    json!({ known.map_or(guess, |(key, _)| key): upgrade(old) })
}

/// The 0.3 form of the same.
#[cfg(feature = "serve")]
pub(crate) fn downgrade_response(new: &Value) -> Value {
    let Some((inner, kind)) = KINDS.iter().find_map(|(key, kind)| Some((new.get(key)?, *kind)))
    else {
        return Value::Null;
    };
    let mut old = downgrade(inner, Some(kind));
    let is_final = old.pointer("/status/state").is_some_and(|it| it != "working");
    if let Some(update) = old.as_object_mut().filter(|_| kind == "status-update") {
        update.insert("final".into(), is_final.into());
    }
    old
}

fn change(
    object: &Value,
    field: impl for<'k> Fn(&'k str, &Value) -> Option<(&'k str, Value)>,
) -> Value {
    let given = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let changed = given.filter_map(|(key, value)| {
        let (key, value) = if PLAIN_FIELDS.contains(&&**key) {
            (&**key, value.clone())
        } else {
            field(key, value)?
        };
        Some((key.to_owned(), value))
    });
    changed.collect::<Map<_, _>>().into()
}

fn each(list: &Value, change: impl Fn(&Value) -> Value) -> Value {
    list.as_array().into_iter().flatten().map(change).collect()
}

/// The fields of `from` at these paths, each under a new key.
fn picked(from: &Value, fields: &[(&str, &str)]) -> Value {
    let field = |&(key, path): &(&str, &str)| {
        Some((key.to_owned(), from.pointer(path).filter(|it| !it.is_null())?.clone()))
    };
    fields.iter().filter_map(field).collect::<Map<_, _>>().into()
}

fn upgrade_part(part: &Value) -> Value {
    let file = [
        ("raw", "/file/bytes"),
        ("url", "/file/uri"),
        ("filename", "/file/name"),
        ("mediaType", "/file/mimeType"),
    ];
    picked(
        part,
        if part.get("file").is_some() { &file } else { &[("text", "/text"), ("data", "/data")] },
    )
}

fn downgrade_part(part: &Value) -> Value {
    let file =
        [("bytes", "/raw"), ("uri", "/url"), ("name", "/filename"), ("mimeType", "/mediaType")];
    match (part.get("text"), part.get("data")) {
        (Some(text), _) => json!({ "kind": "text", "text": text }),
        (_, Some(data)) => json!({ "kind": "data", "data": data }),
        _ => json!({ "kind": "file", "file": picked(part, &file) }),
    }
}
