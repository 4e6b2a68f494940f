//! A schema, and on the next line a call's arguments. Those that fit the schema must not be mended.
#![no_main]

use deputize::tool::ToolError;
use deputize::{Definition, Runtime, Tool};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some((schema, arguments)) = text.split_once('\n') else { return };
    let Ok(schema) = serde_json::from_str::<Value>(schema) else { return };
    let tool = Tool::from_fn("Tool", "Does nothing.", async |_: Value| Ok::<_, ToolError>(""))
        .parameters(schema.clone());
    let builder = Runtime::builder().without_file_tools().tool(tool);
    let taken =
        deputize_fuzz::call(builder, Definition::new("worker", "Works."), "Tool", arguments);
    // A reference may go round for ever in the validator, which is not what is being tested.
    if let Some((taken, sent)) = taken.zip(serde_json::from_str::<Value>(arguments).ok())
        && !text.contains("$ref")
        && jsonschema::validator_for(&schema).is_ok_and(|it| it.is_valid(&sent))
    {
        assert_eq!(serde_json::from_str::<Value>(&taken.arguments).ok(), Some(sent));
    }
});
