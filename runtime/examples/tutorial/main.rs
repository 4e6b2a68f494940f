//! The program of the tutorial, as it is at the end. It needs no key.
//!
//! ```sh
//! cargo run -p deputize --example tutorial
//! ```

mod stand_in;

use std::time::Duration;

use deputize::journal::SqliteJournal;
use deputize::{Definition, Error, Runtime, RuntimeBuilder, Tool, Wake};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let team = match std::env::var("MODEL") {
        Ok(name) => team().model(name).provider_variables(true),
        Err(_) => team().model(stand_in::model()),
    };
    let runtime = team.journal(SqliteJournal::open("shop.db")?).build()?;
    let session = match std::env::args().nth(1) {
        Some(id) => runtime.resume(id).await?,
        None => runtime.session().wake(Wake::Together).await?,
    };
    println!("Session {}", session.id());
    session.send("main", PROMPT).key("stocktake").await?;
    if let Some(turn) = session.finished().await? {
        println!("{}", turn.text());
        if let Some(outcome) = turn.coordinator() {
            println!("The coordinator {}.", outcome.status);
        }
    }
    runtime.shutdown().await;
    Ok(())
}

const PROMPT: &str = "Have a clerk check each of these: kettles, toasters, teapots.";

fn team() -> RuntimeBuilder {
    let clerk = Definition::new("clerk", "Checks the stock of one item")
        .prompt("Count the item. If there are none, order some. Report in one line.");
    Runtime::builder().without_file_tools().agent(clerk).tool(count()).tool(order()).ask("order")
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Item {
    /// Such as "kettles".
    item: String,
}

fn count() -> Tool {
    Tool::from_fn("count", "Counts an item in the warehouse", |Item { item }| async move {
        println!("Counting {item}...");
        let (seconds, found) = if item == "teapots" { (20, 0) } else { (1, 12) };
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        Ok(found)
    })
    .idempotent()
}

fn order() -> Tool {
    Tool::from_fn("order", "Orders more of an item", |Item { item }| async move {
        println!("Ordering {item}.");
        Ok("none were left, so more are ordered")
    })
}

#[cfg(test)]
mod tests {
    use deputize::hook::Decision;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn nothing_is_ordered_without_approval() -> Result<(), Error> {
        let runtime = team().model(stand_in::model()).build()?;
        let session = runtime.session().wake(Wake::Together).await?;

        let Err(Error::Paused(turn)) = session.ask(PROMPT).await else {
            panic!("nobody was asked")
        };
        for request in turn.waiting() {
            assert_eq!(request.arguments["item"], "teapots");
            session
                .decide(request.id, Decision::deny("We have stopped selling them."), "me")
                .await?;
        }

        let turn = session.finished().await?;
        assert!(turn.is_some_and(|it| it.text().contains("stopped selling them")));
        Ok(())
    }
}
