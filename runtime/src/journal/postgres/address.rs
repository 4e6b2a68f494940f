//! From a URL to a connection's settings. No error here quotes the URL, which may hold a password.

use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use crate::journal::JournalError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// By the system's defaults, a network that drops packets goes unnoticed for many minutes.
const SILENCE: Duration = Duration::from_secs(10);

pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: ClientConfig,
    /// The server, in words that are safe to print.
    pub(super) location: Arc<str>,
}

fn refuse(cause: impl std::fmt::Display) -> JournalError {
    JournalError::InvalidUrl(cause.to_string().into())
}

pub(super) fn parse(url: &str) -> Result<Address, JournalError> {
    let url = url.trim();
    // The driver ends a password at the first @, and would take the rest of it for a host.
    let (credentials, rest) = url.split_at(url.find('@').unwrap_or(0));
    if rest.matches('@').count() > 1
        || credentials.contains('?')
        || credentials.matches('/').count() > 2
    {
        return Err(refuse("in a user or a password, write @ as %40, / as %2F and ? as %3F"));
    }
    let (server, query) = rest.split_once('?').unwrap_or((rest, ""));
    // The driver knows neither libpq's verifying modes nor its root certificates.
    let is_ours = |pair: &&str| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert=");
    let others: Vec<&str> = query.split('&').filter(|pair| !is_ours(pair)).collect();
    let setting = |name: &str| {
        url::form_urlencoded::parse(query.as_bytes())
            .find(|(key, _)| key == name)
            .map(|(_, value)| value)
    };

    let config = format!("{credentials}{server}?{}", others.join("&")).parse::<Config>().ok();
    let config = config.filter(|it| url.starts_with("postgres") && !it.get_hosts().is_empty());
    let mut config = config.ok_or_else(|| {
        refuse("write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE")
    })?;
    config.ssl_mode(match setting("sslmode").as_deref() {
        None if config.get_hosts().iter().all(is_local) => SslMode::Disable,
        Some("disable") => SslMode::Disable,
        Some("allow" | "prefer") => SslMode::Prefer,
        None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(_) => {
            return Err(refuse("its sslmode must be disable, prefer, require or verify-full"));
        }
    });
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(SILENCE);
    }
    if setting("keepalives_idle").is_none() {
        config.keepalives_idle(SILENCE).keepalives_interval(SILENCE / 2);
    }
    // A standby among several hosts would give stale answers, and refuse every write.
    if config.get_hosts().len() > 1 && setting("target_session_attrs").is_none() {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    if config.get_application_name().is_none() {
        config.application_name("deputize");
    }
    let tls = tls(config.get_ssl_mode(), setting("sslrootcert").as_deref())?;
    Ok(Address { location: location(&config).into(), config, tls })
}

fn tls(mode: SslMode, root_file: Option<&str>) -> Result<ClientConfig, JournalError> {
    // Named, since a host that links two providers has no default.
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(refuse)?;
    let mut roots = RootCertStore::empty();
    match root_file {
        _ if mode == SslMode::Disable => {}
        None | Some("system") => {
            return Ok(builder.with_platform_verifier().map_err(refuse)?.with_no_client_auth());
        }
        Some(file) => {
            let certificates = CertificateDer::pem_file_iter(file)
                .map_err(|error| refuse(format_args!("its sslrootcert: {error}")))?;
            if roots.add_parsable_certificates(certificates.flatten()).0 == 0 {
                return Err(refuse("its sslrootcert holds no certificate in PEM"));
            }
        }
    }
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|it| it.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

fn location(config: &Config) -> String {
    let ports = config.get_ports().iter().copied().cycle().chain(std::iter::repeat(5432));
    let servers = config.get_hosts().iter().zip(ports).map(|(host, port)| match host {
        Host::Tcp(name) => format!("{name}:{port}"),
        #[cfg(unix)]
        Host::Unix(folder) => format!("{}:{port}", folder.display()),
    });
    format!("PostgreSQL at {}", servers.collect::<Vec<_>>().join(","))
}
