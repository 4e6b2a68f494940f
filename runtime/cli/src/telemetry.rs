//! Exporting spans and metrics over OTLP, when OpenTelemetry's usual variables ask for it.

use std::time::Duration;

use anyhow::Result;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{Array, Key, Value};
use opentelemetry_otlp::{MetricExporter, Protocol, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::{Aggregation, Instrument, SdkMeterProvider, Stream};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::resource::{EnvResourceDetector, ResourceDetector};
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing::Level;
use tracing_opentelemetry::MetricsLayer;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::{Layer, Registry};

use crate::exit::Usage;
use crate::output;

/// Sends the last of each when it is dropped.
#[derive(Default)]
pub(crate) struct Telemetry {
    spans: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_lowercase())
        .filter(|value| !value.is_empty())
}

/// Whether spans should have the text of messages.
pub(crate) fn captures_content() -> bool {
    let asked = variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
    matches!(asked.as_deref(), Some("true" | "span_only" | "span_and_event"))
}

/// They must be asked for, since most collectors of agents' traces take nothing else.
fn wants_metrics() -> bool {
    variable("OTEL_METRICS_EXPORTER").is_some_and(|it| it.split(',').any(|it| it.trim() == "otlp"))
        || variable("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT").is_some()
}

/// How to send `TRACES` or `METRICS`, if they are to be sent.
fn protocol_for(signal: &str) -> Option<Protocol> {
    let setting = |name: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|it| it == "true")
        || variable(&format!("OTEL_{signal}_EXPORTER")).is_some_and(|it| it == "none");
    setting("ENDPOINT").filter(|_| !is_off)?;
    match setting("PROTOCOL").as_deref() {
        None | Some("http/protobuf") => Some(Protocol::HttpBinary),
        Some("http/json") => Some(Protocol::HttpJson),
        Some(other) => {
            let signal = signal.to_lowercase();
            output::warning(format_args!(
                "no {signal} are exported: the OTLP protocol must be http/protobuf or http/json, not {other}"
            ));
            None
        }
    }
}

fn resource() -> Resource {
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || EnvResourceDetector::new().detect().get(&Key::new("service.name")).is_some();
    if is_named { Resource::builder() } else { Resource::builder().with_service_name("deputize") }
        .build()
}

/// The unit and the buckets that the conventions give each histogram.
fn by_convention(instrument: &Instrument) -> Option<Stream> {
    let (unit, first, factor): (_, f64, f64) = match instrument.name().rsplit('.').next()? {
        "usage" => ("{token}", 1.0, 4.0),
        "duration" | "time_to_first_chunk" => ("s", 0.01, 2.0),
        _ => return None,
    };
    let boundaries = (0..14).map(|step| first * factor.powi(step)).collect();
    let buckets = Aggregation::ExplicitBucketHistogram { boundaries, record_min_max: true };
    Stream::builder().with_unit(unit).with_aggregation(buckets).build().ok()
}

impl Telemetry {
    /// It exports nothing unless an endpoint is set. It must be called outside tokio.
    pub(crate) fn start() -> Result<Self> {
        let unfit = |error| Usage(format!("telemetry cannot be exported: {error}"));
        let mut telemetry = Self::default();
        if let Some(protocol) = protocol_for("TRACES") {
            let exporter =
                opentelemetry_otlp::SpanExporter::builder().with_http().with_protocol(protocol);
            let provider = SdkTracerProvider::builder().with_resource(resource());
            telemetry.spans = Some(
                provider.with_batch_exporter(WithLists(exporter.build().map_err(unfit)?)).build(),
            );
            opentelemetry::global::set_text_map_propagator(TraceContextPropagator::new());
        }
        if let Some(protocol) = wants_metrics().then(|| protocol_for("METRICS")).flatten() {
            let exporter = MetricExporter::builder()
                .with_http()
                .with_protocol(protocol)
                .build()
                .map_err(unfit)?;
            let provider =
                SdkMeterProvider::builder().with_resource(resource()).with_view(by_convention);
            telemetry.metrics = Some(provider.with_periodic_exporter(exporter).build());
        }
        Ok(telemetry)
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = Box<dyn Layer<Registry> + Send + Sync>> {
        let spans = self.spans.iter().map(|provider| {
            let spans = tracing_opentelemetry::layer().with_tracer(provider.tracer("deputize"));
            let spans =
                spans.with_location(false).with_threads(false).with_tracked_inactivity(false);
            // The spans of dependencies can quote prompts.
            spans
                .with_filter(filter_fn(|it| {
                    it.target() == "deputize" && *it.level() <= Level::INFO
                }))
                .boxed()
        });
        let metrics = self.metrics.iter().map(|provider| {
            MetricsLayer::new(provider.clone())
                .with_filter(Targets::new().with_target("deputize::metrics", Level::TRACE))
                .boxed()
        });
        spans.chain(metrics)
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.spans.as_ref().map(SdkTracerProvider::force_flush) {
            output::warning(format_args!("some spans were not exported: {error}"));
        }
        if let Some(Err(error)) = self.metrics.as_ref().map(SdkMeterProvider::shutdown) {
            output::warning(format_args!("some metrics were not exported: {error}"));
        }
    }
}

/// Makes a list of the one attribute that the conventions want as one, since `tracing` cannot.
#[derive(Debug)]
struct WithLists(opentelemetry_otlp::SpanExporter);

impl SpanExporter for WithLists {
    fn export(&self, mut batch: Vec<SpanData>) -> impl Future<Output = OTelSdkResult> + Send {
        let attributes = batch.iter_mut().flat_map(|span| &mut span.attributes);
        for reasons in attributes.filter(|it| it.key.as_str() == "gen_ai.response.finish_reasons") {
            reasons.value = Value::Array(Array::String(vec![reasons.value.to_string().into()]));
        }
        self.0.export(batch)
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
