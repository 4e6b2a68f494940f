//! Carrying a trace from one program to another, by OpenTelemetry's global propagator. Without the
//! `opentelemetry` feature, or a propagator, nothing is carried.

use std::collections::HashMap;

/// The headers, such as `traceparent`, that continue the current span.
#[cfg(any(feature = "a2a", feature = "mcp"))]
pub(crate) fn outgoing() -> HashMap<String, String> {
    cfg_select! {
        feature = "opentelemetry" => {
            use tracing_opentelemetry::OpenTelemetrySpanExt;
            let (context, mut headers) = (tracing::Span::current().context(), HashMap::<String, String>::new());
            opentelemetry::global::get_text_map_propagator(|it| it.inject_context(&context, &mut headers));
            headers.retain(|_, value| !value.is_empty());
            headers
        }
        _ => HashMap::new(),
    }
}

/// A span for a request, under its caller's. There is none unless `header` gives a `traceparent`.
#[cfg(feature = "serve")]
pub(crate) fn incoming<'a>(name: &str, header: impl Fn(&str) -> Option<&'a str>) -> tracing::Span {
    let given =
        ["traceparent", "tracestate"].map(|key| Some((key.to_owned(), header(key)?.to_owned())));
    let headers: HashMap<String, String> = given.into_iter().flatten().collect();
    if !headers.contains_key("traceparent") {
        return tracing::Span::none();
    }
    let span =
        tracing::info_span!(target: "deputize", "serve", otel.name = name, otel.kind = "server");
    #[cfg(feature = "opentelemetry")]
    {
        use tracing_opentelemetry::OpenTelemetrySpanExt;
        // This fails only if nothing exports the span.
        let _ = span
            .set_parent(opentelemetry::global::get_text_map_propagator(|it| it.extract(&headers)));
    }
    span
}
