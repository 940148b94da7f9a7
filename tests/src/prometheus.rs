//! A real Prometheus.

use serde_json::Value;
use tempfile::TempDir;

use crate::{Port, Process, Program, temp_dir, write_files};

/// It is asked through `promtool`.
#[derive(Debug)]
pub struct Prometheus {
    url: String,
    _own: Option<(Process, Port, TempDir)>,
}

impl Prometheus {
    /// It does not wait: until it is ready, a query fails.
    pub fn start(configuration: &Value) -> Self {
        let (port, dir) = (Port::reserve(), temp_dir());
        write_files(dir.path(), &[("prometheus.yml", &configuration.to_string())]);
        let program = Program::tool("prometheus").args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        let process = program.args(["--web.listen-address", &port.address()]).dir(dir.path()).spawn("prometheus");
        Self { url: format!("http://{}", port.address()), _own: Some((process, port, dir)) }
    }

    /// One that something else has started.
    pub fn at(address: &str) -> Self {
        Self { url: format!("http://{address}"), _own: None }
    }

    /// The series that the query gives now, each with its labels in `metric`, and its `value`.
    pub fn query(&self, query: &str) -> Result<Vec<Value>, String> {
        let answer = Program::tool("promtool").args(["query", "instant", "--format=json", &self.url, query]);
        serde_json::from_str(&answer.try_run("")?).map_err(|error| format!("{query} gives no series: {error}"))
    }

    /// The sum of those series, of which one at least must be a number. An empty histogram's quantile is none.
    pub fn sum(&self, query: &str) -> Result<f64, String> {
        let values = self.query(query)?.into_iter().filter_map(|series| series["value"][1].as_str()?.parse().ok());
        let sum = values.filter(|value: &f64| value.is_finite()).reduce(|sum, value| sum + value);
        sum.ok_or_else(|| format!("{query} gives no data"))
    }
}
