//! The SQL of shared budgets.

use rusqlite::{Connection, OptionalExtension, params};

use super::queries::Failure;
use super::schema;
use crate::journal::commit::{balance, signed};
use crate::journal::{Allowance, Balance, Spending};

pub(super) fn set(db: &Connection, name: &str, allowance: Allowance) -> Result<(), Failure> {
    const SQL: &str = "
        INSERT INTO budgets (name, max_tokens, max_cost) VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET max_tokens = ?2, max_cost = ?3";
    let max_cost = allowance.max_cost.map(|it| signed(it.billionths()));
    Ok(db.execute(SQL, params![name, allowance.max_tokens.map(signed), max_cost]).map(drop)?)
}

/// A sum that overflows becomes a real, and the cast makes that the largest integer.
pub(super) fn charge(db: &Connection, name: &str, spent: Spending) -> Result<(), Failure> {
    const SQL: &str = "
        UPDATE budgets SET tokens = CAST(tokens + ? AS INTEGER), cost = CAST(cost + ? AS INTEGER) WHERE name = ?";
    let values = params![signed(spent.tokens), signed(spent.cost.billionths()), name];
    Ok(db.prepare_cached(SQL)?.execute(values).map(drop)?)
}

pub(super) fn get(db: &Connection, name: &str) -> Result<Option<Balance>, Failure> {
    if schema::format(db)? < 2 {
        return Ok(None);
    }
    let mut select =
        db.prepare_cached("SELECT max_tokens, max_cost, tokens, cost FROM budgets WHERE name = ?")?;
    let found = select
        .query_row([name], |row| Ok(balance(row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?)));
    Ok(found.optional()?)
}
