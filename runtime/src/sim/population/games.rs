//! The games that are built in.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::game::DynGame;
use super::{Game, Member, Neighbour};

pub(super) fn named(name: &str) -> Option<Arc<dyn DynGame>> {
    match name.trim().to_lowercase().as_str() {
        "voter" => Some(Arc::new(Voter)),
        "naming" => Some(Arc::new(Naming)),
        _ => None,
    }
}

/// An agent asks a neighbour for its opinion. By the rule it takes that over, and a model may keep its own.
struct Voter;

impl Game for Voter {
    type State = String;

    async fn act(&self, me: &mut Member<'_, String>) {
        if let Some(neighbour) = me.any_neighbour().filter(|_| !me.is_committed()) {
            me.tell(neighbour, "What do you think?");
        }
    }

    async fn hear(&self, me: &mut Member<'_, String>, from: Neighbour, text: &str) {
        match text.strip_prefix("I think: ") {
            None => me.tell(from, format!("I think: {}", me.state)),
            Some(theirs) if theirs == me.state => {}
            Some(theirs) => {
                let own = me.state.clone();
                let question = format!(
                    "You have favoured {own:?}. A neighbour favours {theirs:?}. Which do you favour now?"
                );
                me.state =
                    me.choose(&question, &[&own, theirs], theirs).await.unwrap_or(&own).into();
            }
        }
    }
}

/// An agent says one of its words to a neighbour. If that has the word too they both drop all others, and if not
/// it learns the word. By the rule the word is any of them, and a model picks one.
struct Naming;

/// Written with spaces between them.
struct Words(BTreeSet<String>);

impl Game for Naming {
    type State = Words;

    async fn act(&self, me: &mut Member<'_, Words>) {
        let Some(neighbour) = me.any_neighbour() else { return };
        if me.state.0.is_empty() {
            let invented = format!("w{}", me.dice().below(u32::MAX));
            me.state.0.insert(invented);
        }
        let known = me.state.0.clone();
        let words: Vec<&str> = known.iter().map(String::as_str).collect();
        let any = me.dice().below(words.len().try_into().unwrap_or(u32::MAX));
        let Some(&any) = words.get(any as usize) else { return };
        let question = "You and a neighbour both gain if you have the same name for a thing. Which name do you say?";
        if let Some(word) = me.choose(question, &words, any).await {
            me.tell(neighbour, format!("I call it {word}"));
        }
    }

    async fn hear(&self, me: &mut Member<'_, Words>, from: Neighbour, text: &str) {
        let word = text.rsplit(' ').next().unwrap_or_default();
        let is_reply = text.starts_with("So do I");
        let was_known = !me.state.0.insert(word.into());
        if was_known || is_reply {
            me.state.0.retain(|it| it == word);
        }
        if was_known && !is_reply {
            me.tell(from, format!("So do I call it {word}"));
        }
    }
}

impl FromStr for Words {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.split_whitespace().map(String::from).collect()))
    }
}

impl fmt::Display for Words {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(String::as_str).collect::<Vec<_>>().join(" "))
    }
}
