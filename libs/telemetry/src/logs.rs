//! The process's own log, as text or as JSON lines.

use std::io::{IsTerminal, stderr};

use anyhow::bail;
use tracing_subscriber::{
    EnvFilter, Layer, Registry,
    filter::{FilterExt, filter_fn},
    fmt,
};

const FORMAT: &str = "TENDER_LOG_FORMAT";

/// Tells why the process ends, whatever `TENDER_LOG` lets through.
pub fn fatal(message: &str) {
    match std::env::var(FORMAT) {
        Ok(format) if format == "json" => eprintln!("{}", serde_json::json!({"level": "ERROR", "message": message})),
        _ => eprintln!("error: {message}"),
    }
}

pub fn layer() -> anyhow::Result<impl Layer<Registry>> {
    let lines = fmt::layer().with_writer(stderr);
    let lines = match std::env::var(FORMAT).unwrap_or_default().as_str() {
        "" | "text" => lines.with_ansi(stderr().is_terminal()).boxed(),
        "json" => lines.json().flatten_event(true).boxed(),
        other => bail!("{FORMAT} is {other:?}; set it to text or json"),
    };
    let wanted = EnvFilter::try_from_env("TENDER_LOG").unwrap_or_else(|_| EnvFilter::new("warn,tender=info"));
    Ok(lines.with_filter(wanted.and(filter_fn(|it| it.target() != crate::span::TARGET))))
}
