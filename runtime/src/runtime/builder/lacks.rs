//! What this machine lacks for a runtime.

use super::RuntimeBuilder;
use crate::Error;

impl RuntimeBuilder {
    /// For `deputize check`: a sentence on each key, program or server that the runtime would miss. It starts the MCP
    /// servers, and calls no model.
    #[doc(hidden)]
    pub async fn lacks(mut self) -> Result<Vec<String>, Error> {
        self.models.default_may_be_unusable = true;
        let runtime = self.build()?;
        let (inner, mut lacks) = (&runtime.inner, Vec::new());
        let (models, toolset) = (
            inner.teams.fixed.as_ref().map(|it| it.models.clone()).unwrap_or_default(),
            inner.toolbox.toolset().await,
        );
        if models.default.is_none() {
            lacks.push("a model: set `model` in deputize.toml, or give --model to each run".into());
        }
        for provider in &models.providers {
            let mut its_models = models.info.keys().filter(|it| provider == it.provider());
            lacks.extend(its_models.find_map(
                |model| match toolset.change_to(model.to_string())? {
                    Err(Error::Model { cause, .. }) => {
                        Some(format!("a key for {provider}: {cause}"))
                    }
                    _ => None,
                },
            ));
        }
        lacks.extend(inner.toolbox.shell.lacks().await);
        for server in runtime.mcp_servers().await {
            lacks.extend(server.error.map(|it| format!("the MCP server {}: {it}", server.name)));
        }
        runtime.shutdown().await;
        Ok(lacks)
    }
}
