//! The `[search]` table.

use serde::Deserialize;
use toml::Spanned;

use crate::definition::Diagnostic;
use crate::support::toml_file::TomlFile;
use crate::{Error, RuntimeBuilder};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "web"), allow(dead_code))]
pub(super) struct SearchTable {
    engine: Spanned<String>,
    base_url: Option<String>,
    api_key_env: Option<String>,
}

impl SearchTable {
    pub(super) fn apply(
        &self,
        mut builder: RuntimeBuilder,
        source: &TomlFile,
        trusted: bool,
    ) -> RuntimeBuilder {
        if !trusted {
            let why = "a config file that was only found cannot say where searches go; name it with --config to trust it";
            builder.files.report(Diagnostic::warning(
                &source.path,
                Some(source.line(&self.engine.span())),
                why,
            ));
            return builder;
        }
        #[cfg(feature = "web")]
        if let Ok(engine) = self.engine() {
            return builder.web_search(engine);
        }
        builder
    }

    pub(super) fn check(&self, source: &TomlFile) -> Result<(), Error> {
        self.engine().map(drop).map_err(|cause| {
            source.refuse(&self.engine.span(), format!("[search] cannot be used: {cause}"))
        })
    }

    #[cfg(feature = "web")]
    fn engine(&self) -> Result<crate::tool::SearchApi, String> {
        use crate::tool::SearchApi;
        let engine = match (self.engine.get_ref().trim().to_lowercase().as_str(), &self.base_url) {
            ("searxng", Some(url)) if self.api_key_env.is_none() => SearchApi::searxng(url),
            ("searxng", _) => return Err("searxng needs a base_url, and takes no key".into()),
            ("brave", url) => self.api_key_env.iter().fold(
                url.iter().fold(SearchApi::brave(), SearchApi::base_url),
                SearchApi::api_key_env,
            ),
            _ => return Err("its engine must be searxng or brave".into()),
        };
        engine.checked_url().map(|_| engine)
    }

    #[cfg(not(feature = "web"))]
    #[expect(clippy::unused_self, reason = "no engine is built")]
    fn engine(&self) -> Result<(), String> {
        Err("deputize was built without its `web` feature".into())
    }
}
