//! The SQL of shared budgets.

use super::inbox::unless_format_1;
use super::server::{Db, Failure};
use super::statement::query;
use crate::journal::commit::{balance, signed};
use crate::journal::{Allowance, Balance, Spending};

pub(super) async fn set(db: Db, name: &str, allowance: Allowance) -> Result<(), Failure> {
    const SQL: &str = "
        INSERT INTO deputize_budgets (name, max_tokens, max_cost) VALUES ($1, $2, $3)
        ON CONFLICT (name) DO UPDATE SET max_tokens = $2, max_cost = $3";
    let max_cost = allowance.max_cost.map(|it| signed(it.billionths()));
    Ok(query(&db, SQL, &[&name, &allowance.max_tokens.map(signed), &max_cost]).await.map(drop)?)
}

/// The row keeps the marks of its last hundred charges, so that one whose answer was lost is not made twice.
pub(super) async fn charge(db: Db, name: &str, spent: Spending, mark: i64) -> Result<(), Failure> {
    const SQL: &str = "
        UPDATE deputize_budgets SET
            tokens = least(tokens::numeric + $2::bigint, 9e18),
            cost = least(cost::numeric + $3::bigint, 9e18),
            marks = ($4::bigint || marks)[1:100]
        WHERE name = $1 AND $4 <> ALL (marks)";
    let (tokens, cost) = (signed(spent.tokens), signed(spent.cost.billionths()));
    Ok(query(&db, SQL, &[&name, &tokens, &cost, &mark]).await.map(drop)?)
}

pub(super) async fn get(db: Db, name: &str) -> Result<Option<Balance>, Failure> {
    const SQL: &str =
        "SELECT max_tokens, max_cost, tokens, cost FROM deputize_budgets WHERE name = $1";
    let rows = unless_format_1(query(&db, SQL, &[&name]).await)?.unwrap_or_default();
    let Some(row) = rows.first() else { return Ok(None) };
    Ok(Some(balance(row.try_get(0)?, row.try_get(1)?, row.try_get(2)?, row.try_get(3)?)))
}
