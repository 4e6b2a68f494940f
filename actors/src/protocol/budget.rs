//! Budgets that several sessions draw on. The journal keeps them.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Cost;

/// An amount of tokens and of money.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Spending {
    /// Input and output tokens.
    pub tokens: u64,
    /// What those cost whose model had a price.
    pub cost: Cost,
}

/// The most that a shared budget lets its sessions spend, together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Allowance {
    /// Input and output tokens, if those are bounded.
    pub max_tokens: Option<u64>,
    /// Money, if that is bounded. Every model then needs a price.
    pub max_cost: Option<Cost>,
}

/// How a shared budget stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Balance {
    /// What may be spent.
    #[serde(flatten)]
    pub allowance: Allowance,
    /// What has been. Calls that were in flight can take this past the allowance.
    pub spent: Spending,
}

impl Spending {
    /// This many tokens, at this cost.
    pub fn new(tokens: u64, cost: Cost) -> Self {
        Self { tokens, cost }
    }
}

impl AddAssign for Spending {
    fn add_assign(&mut self, more: Self) {
        self.tokens = self.tokens.saturating_add(more.tokens);
        self.cost =
            Cost::from_billionths(self.cost.billionths().saturating_add(more.cost.billionths()));
    }
}

impl Allowance {
    /// A bound on tokens, on money, on both or on neither.
    pub fn new(max_tokens: Option<u64>, max_cost: Option<Cost>) -> Self {
        Self { max_tokens, max_cost }
    }

    /// A bound on tokens alone.
    pub fn tokens(tokens: u64) -> Self {
        Self::new(Some(tokens), None)
    }

    /// A bound on money alone.
    pub fn dollars(dollars: f64) -> Self {
        Self::new(None, Some(dollars.into()))
    }
}

impl Balance {
    /// A balance of these parts.
    pub fn new(allowance: Allowance, spent: Spending) -> Self {
        Self { allowance, spent }
    }

    /// The tokens that are left, if those are bounded.
    pub fn tokens_left(&self) -> Option<u64> {
        Some(self.allowance.max_tokens?.saturating_sub(self.spent.tokens))
    }

    /// The money that is left, if that is bounded.
    pub fn cost_left(&self) -> Option<Cost> {
        let left =
            self.allowance.max_cost?.billionths().saturating_sub(self.spent.cost.billionths());
        Some(Cost::from_billionths(left))
    }

    /// Whether it allows no more calls.
    pub fn is_spent(&self) -> bool {
        self.tokens_left() == Some(0) || self.cost_left() == Some(Cost::default())
    }
}

/// A list of names is written with commas.
pub fn is_budget_name(name: &str) -> bool {
    (1..=200).contains(&name.len())
        && name.trim() == name
        && !name.eq_ignore_ascii_case("none")
        && !name.contains(|c: char| c == ',' || c.is_control())
}
