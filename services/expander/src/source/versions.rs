//! Version ranges as Helm reads them. Cargo's dialect differs: it has no `||`, and reads a bare `1.2` as `^1.2`.

use std::cmp::Ordering;

use semver::{Prerelease, Version};

use crate::problem::{Result, refuse};

/// Longer operators come before their prefixes.
const OPERATORS: [&str; 12] = [">=", "=>", "<=", "=<", "!=", "~>", ">", "<", "~", "^", "=", ""];

/// Alternatives, each a list of bounds that must all hold.
pub struct Range(Vec<Vec<Bound>>);

struct Bound {
    operator: &'static str,
    version: Version,
    /// How many of the three numbers are spelt out.
    given: usize,
}

/// The release with exactly this version, or else the newest in this range.
pub fn choose<'a, T>(chart: &str, wanted: &str, releases: &'a [T], name: fn(&T) -> Option<&String>) -> Result<&'a T> {
    if let Some(exact) = releases.iter().find(|release| name(release).is_some_and(|name| name == wanted)) {
        return Ok(exact);
    }
    let Some(range) = Range::parse(wanted) else {
        refuse!("{wanted:?} is neither a version of {chart} nor a range; write it like 1.2.3, 1.x or ^1.2");
    };
    let numbered = releases.iter().filter_map(|release| Some((version(name(release)?)?, release)));
    match numbered.rev().filter(|(version, _)| range.contains(version)).max_by(|a, b| a.0.cmp(&b.0)) {
        Some((_, release)) => Ok(release),
        None if wanted.is_empty() => refuse!("the chart {chart} has no stable version; set `version`"),
        None => refuse!("no version of the chart {chart} matches {wanted:?}; check `version`"),
    }
}

/// Also reads `v1.2.3` and `1.2`.
pub fn version(text: &str) -> Option<Version> {
    partial(text).filter(|(_, given)| *given > 0).map(|(version, _)| version)
}

fn partial(text: &str) -> Option<(Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text).split('+').next()?;
    let (numbers, prerelease) = text.split_once('-').unwrap_or((text, ""));
    let numbers = numbers.split('.').take_while(|part| !matches!(*part, "x" | "X" | "*"));
    let numbers: Vec<u64> = numbers.map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let number = |index| numbers.get(index).copied().unwrap_or(0);
    let version = Version { pre: Prerelease::new(prerelease).ok()?, ..Version::new(number(0), number(1), number(2)) };
    (numbers.len() <= 3).then_some((version, numbers.len()))
}

impl Range {
    /// The empty range takes any stable version.
    pub fn parse(text: &str) -> Option<Self> {
        let text = if text.trim().is_empty() { "*" } else { text };
        text.split("||").map(bounds).collect::<Option<_>>().map(Self)
    }

    pub fn contains(&self, version: &Version) -> bool {
        self.0.iter().any(|bounds| {
            let takes_prereleases = bounds.iter().any(|bound| !bound.version.pre.is_empty());
            (version.pre.is_empty() || takes_prereleases) && bounds.iter().all(|bound| bound.holds(version))
        })
    }
}

fn bounds(text: &str) -> Option<Vec<Bound>> {
    let mut bounds: Vec<Bound> = Vec::new();
    let mut words = text.split([' ', '\t', ',']).filter(|word| !word.is_empty());
    while let Some(word) = words.next() {
        let (operator, rest) = if word == "-" {
            bounds.last_mut()?.operator = ">=";
            ("<=", "")
        } else {
            OPERATORS.into_iter().find_map(|operator| Some((operator, word.strip_prefix(operator)?)))?
        };
        let (version, given) = partial(if rest.is_empty() { words.next()? } else { rest })?;
        bounds.push(Bound { operator, version, given });
    }
    (!bounds.is_empty()).then_some(bounds)
}

impl Bound {
    fn holds(&self, version: &Version) -> bool {
        let numbers = |version: &Version| [version.major, version.minor, version.patch];
        let compare =
            |count| numbers(version).into_iter().take(count).cmp(numbers(&self.version).into_iter().take(count));
        let order = if self.given == 3 { version.cmp(&self.version) } else { compare(self.given) };
        let at_least = *version >= self.version;
        match self.operator {
            ">=" | "=>" => at_least,
            "<" => !at_least,
            "<=" | "=<" => order != Ordering::Greater,
            ">" => order == Ordering::Greater,
            "!=" => order != Ordering::Equal,
            "~" | "~>" => at_least && compare(self.given.min(2)).is_eq(),
            "^" => {
                let zeros = numbers(&self.version).into_iter().take_while(|number| *number == 0).count();
                at_least && compare(self.given.min(zeros + 1)).is_eq()
            }
            _ => at_least && order.is_eq(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_picks_the_newest_version_in_it() {
        let versions = ["0.1.0", "0.1.5", "0.2.0", "1.2.0", "v1.2.9", "1.10", "2.0.0", "2.1.0-rc.1"];
        for (range, newest) in [
            ("", Some("2.0.0")),
            ("1.x.x", Some("1.10")),
            ("1.2", Some("v1.2.9")),
            ("v1.2.0", Some("1.2.0")),
            ("^0.1", Some("0.1.5")),
            ("^1.2.0", Some("1.10")),
            ("~1.2.1", Some("v1.2.9")),
            (">=1 <2", Some("1.10")),
            (">= 1, < 2, != 1.10", Some("v1.2.9")),
            ("<=1.2", Some("v1.2.9")),
            ("0.1 - 1.2.0", Some("1.2.0")),
            ("0.1.x || 0.2.x", Some("0.2.0")),
            (">=2.0.0-0", Some("2.1.0-rc.1")),
            (">2", None),
        ] {
            let parsed = Range::parse(range).unwrap();
            let inside = versions.into_iter().filter(|text| parsed.contains(&version(text).unwrap()));
            assert_eq!(inside.max_by_key(|text| version(text)), newest, "{range}");
        }
        assert!(["latest", ">=", "1 ||", "1.2.3.4"].into_iter().all(|range| Range::parse(range).is_none()));
    }

    #[test]
    fn any_text_is_read_or_refused_and_alternatives_add_up() {
        let pieces: Vec<_> =
            "0/1/2/1.2/./x/*/v/-/ - /+/ /,/é/rc/18446744073709551615".split('/').chain(OPERATORS).collect();
        let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
        let mut text = || (0..random.usize(1..6)).filter_map(|_| random.choice(&pieces).copied()).collect::<String>();
        for _ in 0..100_000 {
            let (first, second, version) = (text(), text(), version(&text()).unwrap_or(Version::new(1, 2, 0)));
            let Some(both) = Range::parse(&format!("{first}||{second}")) else { continue };
            let holds = |text: &str| Range::parse(text).unwrap().contains(&version);
            assert_eq!(both.contains(&version), holds(&first) || holds(&second), "{first}||{second}: {version}");
            read += 1;
        }
        assert!(read > 1000, "{read}");
    }
}
