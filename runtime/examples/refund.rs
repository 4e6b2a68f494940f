//! A support desk whose large refunds wait for a person, across a restart. It needs no key.
//!
//! ```sh
//! cargo run -p deputize --example refund -- ask 'My kettle arrived broken'
//! cargo run -p deputize --example refund -- approve    # or: deny
//! ```

use deputize::hook::Decision;
use deputize::journal::SqliteJournal;
use deputize::model::{Model, Reply};
use deputize::testing::model_fn;
use deputize::{Definition, Runtime, Tool};
use serde_json::json;

const TICKET: &str = "ticket-17";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    order: u32,
    dollars: u32,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let refund = Tool::from_fn("refund", "Pays a customer back", |it: Refund| async move {
        println!("Paid ${} for order {}.", it.dollars, it.order);
        Ok("Paid.")
    });
    let runtime = Runtime::builder()
        .model(stand_in())
        .agent(Definition::new("desk", "Helps customers").tools(["refund"]))
        .coordinator("desk")
        .tool(refund.ask_when(|it: Refund, _| it.dollars > 50))
        .journal(SqliteJournal::open(std::env::temp_dir().join("deputize-refund.db"))?)
        .build()?;

    let args: Vec<String> = std::env::args().skip(1).collect();
    let session = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["ask", complaint] => {
            let _ = runtime.delete(TICKET).await; // So that the example can be run again.
            let session = runtime.session().id(TICKET).start().await?;
            session.send("main", complaint).await?;
            session
        }
        [verdict @ ("approve" | "deny")] => {
            let session = runtime.resume(TICKET).await?;
            let decision = if verdict == "approve" {
                Decision::approve()
            } else {
                Decision::deny("It is out of warranty.")
            };
            for request in session.view().approvals().await? {
                session.decide(request.id, decision.clone(), "the duty manager").await?;
            }
            session
        }
        _ => anyhow::bail!("give `ask COMPLAINT`, `approve` or `deny`"),
    };

    match session.quiet().await? {
        Some(turn) if turn.is_paused() => {
            for request in turn.waiting() {
                println!("A manager must decide: {} {}", request.tool, request.arguments);
            }
        }
        turn => println!("To the customer: {}", turn.as_ref().map_or("", |it| it.text())),
    }
    runtime.shutdown().await;
    Ok(())
}

/// A desk that tries to refund everyone, and tells them how that went.
fn stand_in() -> impl Model {
    model_fn(|request| async move {
        Ok(match request.last_results() {
            [] => Reply::call("refund", json!({ "order": 17, "dollars": 80 })),
            [result, ..] if result.is_error => {
                Reply::text("I am sorry, but we cannot refund this order.")
            }
            _ => Reply::text("Your refund is on its way."),
        })
    })
}
