//! Values files in Go's template language, evaluated by helm as the one template of a generated chart.

use std::sync::Arc;

use regex::Regex;
use serde_json::{Map, Value};

use super::{
    helm, liquid::Liquid, objects::documents, traits::VARYING, unpacked::Unpacked, values::for_helm, wait_for,
};
use crate::{
    Context,
    problem::{Problem, Result, refuse},
    process,
};

const USER_FILE: &str = "templates/_values";
/// Base64 keeps the text whole: helm would cut it into documents, and would blank what Go prints as undefined.
const OUTPUT: &str = r#"text: "{{ include "values/templates/_values" (merge dict .Values) | b64enc }}""#;
const UNDEFINED: &str = "<no value>";
/// Those that read the host, and those of helm's own that could reach them or a cluster.
const REFUSED: [&str; 5] = ["env", "expandenv", "getHostByName", "lookup", "tpl"];
const ROOTS: [&str; 5] = ["Configuration", "Cluster", "Contexts", "Imports", "Service"];
/// A string, a character or a comment.
const QUOTED: &str = r#""(?:\\.|[^"\\])*"|`[^`]*`|'(?:\\.|[^'\\])*'|/\*.*?\*/"#;

pub struct Tpl {
    path: String,
    chart: Arc<Unpacked>,
    generates: bool,
}

impl Tpl {
    pub fn parse(path: &str, text: &str) -> Result<Self> {
        let tokens = Regex::new(&format!(r"(?s){QUOTED}|\}}\}}|\)?[\w$.]+")).map_err(Problem::new)?;
        let (mut rewritten, mut rest, mut generates) = (String::new(), text, false);
        while let Some((before, action)) = rest.split_once("{{") {
            rewritten.extend([before, "{{"]);
            let mut done = 0;
            for token in tokens.find_iter(action) {
                let word = token.as_str();
                if REFUSED.contains(&word) {
                    let line = rewritten.matches('\n').count() + 1;
                    refuse!("{path}:{line}: the function `{word}` is refused; pass the value in `configuration`");
                }
                generates |= VARYING.contains(&word);
                rewritten.extend([&action[done..token.start()], &lax(word)]);
                done = token.end();
                if word == "}}" {
                    break;
                }
            }
            rest = &action[done..];
        }
        rewritten.push_str(rest);
        let metadata = "{apiVersion: v2, name: values, version: 1.0.0}";
        let files =
            [("Chart.yaml", metadata.into()), ("templates/out.yaml", OUTPUT.into()), (USER_FILE, rewritten.into())];
        Ok(Self {
            path: path.into(),
            chart: Unpacked::of(files.map(|(path, text)| (path.into(), text)).into()),
            generates,
        })
    }

    pub fn render(&self, context: &Arc<Context>, liquid: &mut Liquid) -> Result<String> {
        let roots: Map<_, _> =
            ROOTS.map(|root| (root.into(), liquid.bindings[root.to_lowercase()].clone())).into_iter().collect();
        let text = wait_for(self.evaluate(context, &roots.into())).map_err(|problem| problem.within(&self.path))?;
        liquid.generated |= self.generates;
        if let Some(line) = text.lines().position(|line| line.contains(UNDEFINED)) {
            let message = format!("line {} of the output of {} has a value that is not defined", line + 1, self.path);
            if liquid.strict {
                refuse!("{message}; define it, or give it a `default`");
            }
            liquid.warnings.push(message);
        }
        Ok(text)
    }

    async fn evaluate(&self, context: &Arc<Context>, roots: &Value) -> Result<String> {
        let (chart, home) = (self.chart.folder(context).await?, context.cache.scratch()?);
        let mut command = process::command(&context.options.helm, &[]);
        helm::isolate(&mut command, home.path());
        command.args(["template", "--values=-", "values"]).arg(chart);
        let limit = context.options.limits.template_output;
        let output =
            process::run(command, for_helm(roots).as_bytes(), helm::TIME_LIMIT, limit.saturating_mul(2)).await?;
        let output = output.map_err(|complaint| self.explain(&complaint))?;
        let documents = documents("helm's output", &String::from_utf8_lossy(&output))?;
        let encoded = documents.first().and_then(|document| document["text"].as_str());
        let text = encoded.and_then(|encoded| data_encoding::BASE64.decode(encoded.as_bytes()).ok());
        match text.and_then(|text| String::from_utf8(text).ok()) {
            Some(text) if text.len() > limit => Err(Problem::too_large("the output", limit)),
            Some(text) => Ok(text),
            None => refuse!("the output is not UTF-8; encode binary data"),
        }
    }

    fn explain(&self, complaint: &str) -> Problem {
        let complaint = complaint.rsplit("error calling include: template: ").next().unwrap_or(complaint);
        let message = helm::explain(complaint, &format!("values/{USER_FILE}"), &self.path).message;
        Problem::new(message.trim_start_matches("helm: "))
    }
}

/// Writes `.a.b.c` as `((.a).b).c`. Under helm only that is undefined, rather than an error, when `.a` is.
fn lax(word: &str) -> String {
    let fields = word.matches('.').count();
    if !word.starts_with(['.', '$']) || fields < 2 {
        return word.into();
    }
    let (first, rest) = word.split_at(word.find('.').map_or(0, |dot| dot + 1));
    format!("{}{first}{}", "(".repeat(fields - 1), rest.replace('.', ")."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_refused_or_gains_only_parentheses() {
        let pieces: Vec<_> = r#"{{|{{|}}|"|`|'|\|/*|*/|.|.a|.b|$|(|)| |é|env|lookup"#.split('|').collect();
        let (mut random, mut outcomes) = (fastrand::Rng::with_seed(1), [0; 3]);
        for _ in 0..200 {
            let text: String = (0..random.usize(..80)).filter_map(|_| random.choice(&pieces).copied()).collect();
            let Ok(parsed) = Tpl::parse("values.tpl", &text) else {
                outcomes[0] += 1;
                continue;
            };
            let rewritten = parsed.chart.text(USER_FILE).unwrap().unwrap();
            assert_eq!(rewritten.replace(['(', ')'], ""), text.replace(['(', ')'], ""));
            outcomes[1 + usize::from(rewritten != text)] += 1;
        }
        assert!(!outcomes.contains(&0), "refused, unchanged and rewritten: {outcomes:?}");
    }
}
