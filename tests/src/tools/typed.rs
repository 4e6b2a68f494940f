//! Tools from closures.

use super::{run_as, worker};
use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct City {
    /// In English.
    name: String,
}

fn forecast() -> Tool {
    Tool::from_fn("forecast", "Weather for a city", |City { name }| async move {
        let degrees: i32 = if name == "Oslo" { "4" } else { "unknown" }.parse()?;
        Ok(json!({ "degrees": degrees }))
    })
}

#[test]
fn a_tools_schema_comes_from_its_argument_type() {
    let name = json!({ "description": "In English.", "type": "string" });

    assert_eq!(
        forecast().spec().parameters,
        json!({ "type": "object", "properties": { "name": name }, "required": ["name"] })
    );
}

#[tokio::test]
async fn a_tools_value_and_its_error_both_reach_the_model() {
    let calls = ["Oslo", "Atlantis"].map(|name| ("forecast", json!({ "name": name })));

    let results = run_as(Runtime::builder().tool(forecast()), worker(), &calls).await;

    assert_eq!(results, [r#"{"degrees":4}"#, "invalid digit found in string"]);
}
