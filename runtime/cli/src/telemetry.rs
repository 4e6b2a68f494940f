//! Exporting spans over OTLP, when OpenTelemetry's usual variables ask for it.

use anyhow::Result;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Level;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::{Layer, Registry};

use crate::exit::Usage;
use crate::output;

/// Sends the last spans when it is dropped.
pub(crate) struct Telemetry(SdkTracerProvider);

fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_lowercase())
        .filter(|value| !value.is_empty())
}

/// A setting of the exporter, where the one for traces wins over the general one.
fn exporter_setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Whether spans should have the text of messages.
pub(crate) fn captures_content() -> bool {
    variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").is_some_and(|it| it == "true")
}

impl Telemetry {
    /// `None` unless an endpoint is set. It must be called outside tokio.
    pub(crate) fn start() -> Result<Option<Self>> {
        let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|it| it == "true")
            || variable("OTEL_TRACES_EXPORTER").is_some_and(|it| it == "none");
        if is_off || exporter_setting("ENDPOINT").is_none() {
            return Ok(None);
        }
        let protocol = match exporter_setting("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(other) => {
                output::warning(format_args!(
                    "no spans are exported: the OTLP protocol must be http/protobuf or http/json, not {other}"
                ));
                return Ok(None);
            }
        };
        let exporter = SpanExporter::builder().with_http().with_protocol(protocol).build();
        let exporter =
            exporter.map_err(|error| Usage(format!("spans cannot be exported: {error}")))?;
        let resource = match variable("OTEL_SERVICE_NAME") {
            Some(_) => Resource::builder(),
            None => Resource::builder().with_service_name("deputize"),
        };
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(exporter)
            .build();
        Ok(Some(Self(provider)))
    }

    pub(crate) fn layer(&self) -> Box<dyn Layer<Registry> + Send + Sync> {
        let spans = tracing_opentelemetry::layer().with_tracer(self.0.tracer("deputize"));
        let spans = spans.with_location(false).with_threads(false).with_tracked_inactivity(false);
        // The spans of dependencies can quote prompts.
        spans
            .with_filter(filter_fn(|it| it.target() == "deputize" && *it.level() <= Level::INFO))
            .boxed()
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Err(error) = self.0.force_flush() {
            output::warning(format_args!("some spans were not exported: {error}"));
        }
    }
}
