//! Setting and reading the budgets that sessions share.

use deputize_actors::protocol::is_budget_name;

use crate::{Allowance, Balance, Error, Runtime};

impl Runtime {
    /// Makes a budget that any number of sessions can [draw on](crate::session::SessionBuilder::budget), or
    /// changes what it allows. It is kept in the journal, and what has been spent stays. To start afresh each
    /// month, put the month in its name.
    ///
    /// ```
    /// # use deputize::Allowance;
    /// # async fn bill(runtime: deputize::Runtime) -> Result<(), deputize::Error> {
    /// runtime.set_budget("acme/2027-01", Allowance::dollars(50.0)).await?;
    /// let session = runtime.session().budget("acme/2027-01").start().await?;
    /// let left = runtime.budget("acme/2027-01").await?.cost_left();
    /// # Ok(())
    /// # }
    /// ```
    pub async fn set_budget(
        &self,
        name: impl AsRef<str>,
        allowance: Allowance,
    ) -> Result<(), Error> {
        Ok(self.journal()?.set_budget(checked(name.as_ref())?, allowance).await?)
    }

    /// How a shared budget stands.
    pub async fn budget(&self, name: impl AsRef<str>) -> Result<Balance, Error> {
        let name = checked(name.as_ref())?;
        self.journal()?.budget(name).await?.ok_or_else(|| Error::UnknownBudget(name.into()))
    }
}

fn checked(name: &str) -> Result<&str, Error> {
    let cause = "a budget's name has 1 to 200 bytes, with no comma and no space at either end, and is not `none`";
    Some(name)
        .filter(|it| is_budget_name(it))
        .ok_or_else(|| Error::setting(format!("{name:.200}"), cause))
}
