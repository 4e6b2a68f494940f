//! Tools: what agents can do beside delegating.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::ToolContext;
use crate::prompt::calls;
use crate::protocol::{Status, ToolSpec, ToolTraits, inline_schema};

/// Something that an agent can call.
///
/// ```
/// # use deputize_actors::port::Tool;
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct City {
///     /// The city's name in English.
///     name: String,
/// }
///
/// let forecast = Tool::from_fn("forecast", "Weather for a city", |city: City| async move {
///     Ok(format!("Sunny in {}", city.name))
/// })
/// .read_only();
/// ```
#[derive(Clone)]
pub struct Tool {
    spec: Arc<ToolSpec>,
    handler: Arc<Handler>,
    screen: Option<Arc<Screen>>,
}

type Screen =
    dyn Fn(ToolContext, Arc<str>) -> BoxFuture<'static, Result<Screening, ToolError>> + Send + Sync;

/// Whether a call that is not refused needs a person.
#[derive(Debug, PartialEq, Eq)]
pub enum Screening {
    /// It does not.
    Clear,
    /// It does. This rule covers it and its like.
    Ask(Arc<str>),
}

type Handler = dyn Fn(ToolContext, Arc<str>) -> Call + Send + Sync;
type Call = BoxFuture<'static, Result<ToolOutput, ToolError>>;

/// A tool's work, for a tool that has state, needs its [`ToolContext`], or learns its schema only
/// at run time. Pass it to [`Tool::new`].
///
/// The future is dropped when its run is stopped, so clean up in `Drop`, and move blocking work off
/// the async threads. A panic becomes an error for the model.
pub trait ToolHandler: Send + Sync + 'static {
    /// The arguments. Their JSON schema is what the model is shown.
    type Arguments: DeserializeOwned + JsonSchema + Send;
    /// The result. A string goes to the model as it is, and anything else as JSON.
    type Output: Serialize;

    /// Carries out one call.
    fn call(
        &self,
        arguments: Self::Arguments,
        context: ToolContext,
    ) -> impl Future<Output = Result<Self::Output, ToolError>> + Send;
}

impl Tool {
    /// A tool from an async closure. Its schema comes from the closure's argument type.
    pub fn from_fn<A, O, F>(
        name: impl Into<Arc<str>>,
        description: impl Into<String>,
        call: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        O: Serialize,
        F: Future<Output = Result<O, ToolError>> + Send + 'static,
    {
        Self::with_context(name, description, move |arguments, _| call(arguments))
    }

    /// The same from a closure that is also told who calls, and for which session.
    ///
    /// ```
    /// # use deputize_actors::port::Tool;
    /// struct Tenant(String);
    ///
    /// let plan = Tool::with_context("plan", "The customer's plan", |(): (), context| async move {
    ///     let Tenant(name) = context.get().ok_or("The session has no tenant.")?;
    ///     Ok(format!("{name} is on the free plan"))
    /// });
    /// ```
    pub fn with_context<A, O, F>(
        name: impl Into<Arc<str>>,
        description: impl Into<String>,
        call: impl Fn(A, ToolContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        O: Serialize,
        F: Future<Output = Result<O, ToolError>> + Send + 'static,
    {
        Self::detachable(name.into(), description.into(), move |arguments, context| {
            let running = call(arguments, context);
            async move {
                Ok(ToolOutput::Text(match serde_json::to_value(running.await?)? {
                    Value::String(text) => text,
                    Value::Null => calls::DONE.into(),
                    other => other.to_string(),
                }))
            }
        })
    }

    /// A tool from a [`ToolHandler`].
    pub fn new<H: ToolHandler>(
        name: impl Into<Arc<str>>,
        description: impl Into<String>,
        handler: H,
    ) -> Self {
        let handler = Arc::new(handler);
        Self::with_context(name, description, move |arguments: H::Arguments, context| {
            let handler = handler.clone();
            async move { handler.call(arguments, context).await }
        })
    }

    /// Replaces the JSON schema that the model is shown.
    #[must_use]
    pub fn parameters(mut self, schema: Value) -> Self {
        Arc::make_mut(&mut self.spec).parameters = schema;
        self
    }

    /// Declares that it changes nothing, so that read-only agents may have it. That makes it
    /// [idempotent](Self::idempotent) too.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        Arc::make_mut(&mut self.spec).read_only = true;
        self.idempotent()
    }

    /// Declares that running a call twice does no harm, so that one which a crash cut short is run
    /// again. Otherwise the model is told that its outcome is unknown.
    #[must_use]
    pub fn idempotent(mut self) -> Self {
        Arc::make_mut(&mut self.spec).idempotent = true;
        self
    }

    /// Has a person approve each call of which `needs_approval` is true, or whose arguments are no `A`.
    ///
    /// ```
    /// # use deputize_actors::port::Tool;
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Refund {
    ///     dollars: u32,
    /// }
    ///
    /// let refund = Tool::from_fn("refund", "Pays a customer back", |_: Refund| async { Ok("Paid") })
    ///     .ask_when(|refund: Refund, _| refund.dollars > 50);
    /// ```
    #[must_use]
    pub fn ask_when<A: DeserializeOwned>(
        self,
        needs_approval: impl Fn(A, &ToolContext) -> bool + Send + Sync + 'static,
    ) -> Self {
        let name = self.spec.name.clone();
        self.with_traits(|it| it.asks = true).with_screen(move |context, arguments| {
            let asks =
                serde_json::from_str(&arguments).map_or(true, |it| needs_approval(it, &context));
            Box::pin(std::future::ready(Ok(if asks {
                Screening::Ask(name.clone())
            } else {
                Screening::Clear
            })))
        })
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_screen(
        self,
        screen: impl Fn(ToolContext, Arc<str>) -> BoxFuture<'static, Result<Screening, ToolError>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self { screen: Some(Arc::new(screen)), ..self }
    }

    /// Judges a call without making it.
    #[doc(hidden)]
    pub async fn screen(
        &self,
        context: ToolContext,
        arguments: Arc<str>,
    ) -> Result<Screening, ToolError> {
        match &self.screen {
            Some(screen) => screen(context, arguments).await,
            None => Ok(Screening::Clear),
        }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_traits(mut self, set: impl FnOnce(&mut ToolTraits)) -> Self {
        set(&mut Arc::make_mut(&mut self.spec).traits);
        self
    }

    /// A tool that takes its arguments as JSON text.
    #[doc(hidden)]
    pub fn raw(
        spec: Arc<ToolSpec>,
        call: impl Fn(ToolContext, Arc<str>) -> Call + Send + Sync + 'static,
    ) -> Self {
        Self { spec, handler: Arc::new(call), screen: None }
    }

    /// A tool whose calls may go on in the background.
    #[doc(hidden)]
    pub fn detachable<A, F>(
        name: Arc<str>,
        description: String,
        call: impl Fn(A, ToolContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<ToolOutput, ToolError>> + Send + 'static,
    {
        Self::raw(
            Arc::new(ToolSpec::new(name, description, schema::<A>())),
            move |context, arguments| {
                let running = parse(&arguments).map(|arguments| call(arguments, context));
                Box::pin(async move { running?.await })
            },
        )
    }

    /// What models are told of it.
    pub fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    #[doc(hidden)]
    pub fn call(&self, context: ToolContext, arguments: Arc<str>) -> Call {
        (self.handler)(context, arguments)
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool").field(&self.spec.name).finish()
    }
}

/// A tool that takes `()` is called with an object, as every tool is, and ignores it.
fn takes_nothing<A: JsonSchema>() -> bool {
    A::schema_id() == <()>::schema_id()
}

fn parse<A: DeserializeOwned + JsonSchema>(arguments: &str) -> Result<A, ToolError> {
    let arguments = if takes_nothing::<A>() { "null" } else { arguments };
    calls::arguments(arguments).map_err(ToolError)
}

fn schema<A: JsonSchema>() -> Value {
    if takes_nothing::<A>() {
        return json!({ "type": "object", "properties": {} });
    }
    let mut schema = inline_schema::<A>();
    if A::schema_id() == Value::schema_id() {
        schema.insert("type".into(), "object".into());
    }
    if schema.get("properties").is_none() {
        schema.insert("properties".into(), json!({}));
    }
    schema.into()
}

/// A failed tool call. Its text goes to the model, so say what to do next. Anything that displays
/// converts into one, so `?` works on any error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolError(String);

impl<E: fmt::Display> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl ToolError {
    /// What the model is told.
    pub fn into_text(self) -> String {
        self.0
    }
}

/// What a call came to.
#[derive(Debug)]
pub enum ToolOutput {
    /// Its result.
    Text(String),
    /// Work that should go on while the agent does.
    Background(Background),
}

/// A command that has not started. It is first polled once its start is in the journal.
pub struct Background {
    /// A few words on it.
    pub description: String,
    /// Whether the agent owns it, and so is told when it ends.
    pub wake: bool,
    /// Gives how it ended and its output. Dropping it must end all that it started.
    pub work: BoxFuture<'static, (Status, String)>,
}

impl fmt::Debug for Background {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Background").field(&self.description).finish()
    }
}

/// The tools that a session can call, by name.
pub type Tools = BTreeMap<Arc<str>, Tool>;
