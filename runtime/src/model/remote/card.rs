//! What an agent's card says of how to call it, in either version of the protocol.

use serde::Deserialize;

use crate::support::old_a2a::TAKES_REPEATS;

/// Only the parts that are needed, so that no other can make a card unreadable.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Card {
    supported_interfaces: Option<Vec<Interface>>,
    capabilities: Option<Capabilities>,
    // These are of 0.3.
    url: Option<String>,
    preferred_transport: Option<String>,
    additional_interfaces: Option<Vec<Interface>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Interface {
    pub(super) url: String,
    #[serde(alias = "transport")]
    protocol_binding: String,
    protocol_version: String,
    pub(super) tenant: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Capabilities {
    streaming: Option<bool>,
    extensions: Option<Vec<Extension>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Extension {
    uri: String,
}

impl Interface {
    pub(super) fn is_old(&self) -> bool {
        !self.protocol_version.starts_with('1')
    }
}

impl Card {
    /// The first over JSON-RPC: of 1.0, or else of 0.3.
    pub(super) fn interface(&self) -> Option<Interface> {
        let main = self.url.clone().map(|url| Interface {
            url,
            protocol_binding: self
                .preferred_transport
                .as_deref()
                .unwrap_or(a2a::TRANSPORT_PROTOCOL_JSONRPC)
                .into(),
            ..Interface::default()
        });
        let all = self
            .supported_interfaces
            .iter()
            .flatten()
            .chain(&main)
            .chain(self.additional_interfaces.iter().flatten());
        let spoken = all.filter(|it| {
            it.protocol_binding.eq_ignore_ascii_case(a2a::TRANSPORT_PROTOCOL_JSONRPC)
                && it.protocol_version.chars().next().is_none_or(|major| "01".contains(major))
        });
        spoken.min_by_key(|it| it.is_old()).cloned()
    }

    pub(super) fn streams(&self) -> bool {
        self.capabilities.as_ref().is_some_and(|it| it.streaming == Some(true))
    }

    pub(super) fn takes_repeats(&self) -> bool {
        let mut extensions = self.capabilities.iter().flat_map(|it| it.extensions.iter().flatten());
        extensions.any(|it| it.uri == TAKES_REPEATS)
    }
}
