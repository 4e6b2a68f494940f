//! The program of the tutorial, as it is after the first step. It needs no key.

mod stand_in;

use deputize::{Definition, Error, Runtime, RuntimeBuilder, Wake};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let runtime = team().model(stand_in::model()).build()?;
    let session = runtime.session().wake(Wake::Together).await?;
    println!("{}", session.ask(PROMPT).await?.text());
    Ok(())
}

const PROMPT: &str = "Have a clerk check each of these: kettles, toasters, teapots.";

fn team() -> RuntimeBuilder {
    let clerk = Definition::new("clerk", "Checks the stock of one item")
        .prompt("Count the item. If there are none, order some. Report in one line.");
    Runtime::builder().without_file_tools().agent(clerk)
}
