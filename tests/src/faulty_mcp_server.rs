//! An MCP server on standard input and output that lists its tools a page at a time, and hangs or
//! dies on request.

use std::io::{self, BufRead};

use serde_json::{Value, json};

const TOOLS: [&str; 5] = ["hang", "die", "refuse", "env", "process.id"];

fn main() -> io::Result<()> {
    for line in io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let field = |pointer| request.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let said = |text: String| json!({ "content": [{ "type": "text", "text": text }], "isError": text == "no" });
        let result = match (field("/method"), field("/params/name")) {
            ("initialize", _) => json!({
                "protocolVersion": "2025-06-18",
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "faulty", "version": "1" },
            }),
            ("tools/list", _) => {
                let page: usize = field("/params/cursor").parse().unwrap_or(0);
                let hints = json!({ "readOnlyHint": page > 2 });
                let tool = json!({ "name": TOOLS.get(page), "inputSchema": { "type": "object" }, "annotations": hints });
                json!({ "tools": [tool], "nextCursor": (page + 1 < TOOLS.len()).then(|| (page + 1).to_string()) })
            }
            (_, "die") => return Ok(()),
            (_, "refuse") => said("no".into()),
            (_, "env") => {
                said(std::env::var(field("/params/arguments/name")).unwrap_or("unset".into()))
            }
            (_, "process.id") => said(std::process::id().to_string()),
            _ => continue,
        };
        println!("{}", json!({ "jsonrpc": "2.0", "id": request.get("id"), "result": result }));
    }
    Ok(())
}
