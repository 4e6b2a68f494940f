//! A game of your own: a rumour spreads until those who tell it lose interest. It prints how far that got on three
//! kinds of network, and needs no key.
//!
//! ```sh
//! cargo run -p deputize --example rumour
//! ```

use deputize::sim::Grid;
use deputize::sim::population::{Game, Member, Neighbour, Population};

const SCENARIO: &str = r#"
game = "rumour"
agents = 300
rounds = 20
groups.source = { share = 0.01, state = "telling" }
groups.others = { state = "unaware" }
"#;

struct Rumour;

impl Game for Rumour {
    type State = String;

    async fn act(&self, me: &mut Member<'_, String>) {
        if let Some(neighbour) = me.any_neighbour().filter(|_| me.state == "telling") {
            me.tell(neighbour, "Have you heard?");
        }
    }

    async fn hear(&self, me: &mut Member<'_, String>, from: Neighbour, text: &str) {
        if text == "Old news." {
            // An agent with a model decides for itself, and any other goes by the rule.
            let by_rule = if me.dice().chance(0.3) { "bored" } else { "telling" };
            let question = "Your neighbour already knew the rumour. What are you now?";
            me.state =
                me.choose(question, &["telling", "bored"], by_rule).await.unwrap_or(by_rule).into();
        } else if me.state == "unaware" {
            me.state = "telling".into();
        } else {
            me.tell(from, "Old news.");
        }
    }
}

fn main() -> Result<(), deputize::Error> {
    let networks = Grid::new().vary("network.kind", ["ring", "small_world", "complete"]);
    let study = SCENARIO.parse::<Population>()?.game(Rumour).study(&networks, 1..=1)?;
    for run in &study.runs {
        let unaware = run.measure("share:unaware", 20).unwrap_or_default();
        println!("{:?}: {:.0}% have heard", run.settings, 100.0 * (1.0 - unaware));
    }
    Ok(())
}
