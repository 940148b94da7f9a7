//! W3C trace context, carried in the `traceparent` header of every message.

use serde::{Deserialize, Serialize};

pub const HEADER: &str = "traceparent";

/// A valid `traceparent` value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace(String);

impl Trace {
    pub fn start() -> Self {
        Self(format!("00-{:032x}-{:016x}-01", fastrand::u128(1..), fastrand::u64(1..)))
    }

    /// A new span of the same trace.
    pub fn child(&self) -> Self {
        self.with(&format!("{:016x}", fastrand::u64(1..)), self.is_sampled())
    }

    /// The same span, with word to whoever gets it that nothing is to be recorded.
    pub fn unsampled(&self) -> Self {
        self.with(self.span_id(), false)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let is_hex = |part: &str| part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let shape = text.split('-').map(|part| is_hex(part).then_some(part.len()));
        shape.eq([2, 32, 16, 2].map(Some)).then(|| Self(text.into()))
    }

    pub fn id(&self) -> &str {
        self.0.split('-').nth(1).unwrap_or_default()
    }

    pub fn span_id(&self) -> &str {
        self.0.split('-').nth(2).unwrap_or_default()
    }

    pub fn is_sampled(&self) -> bool {
        self.0
            .split('-')
            .nth(3)
            .and_then(|flags| u8::from_str_radix(flags, 16).ok())
            .is_some_and(|flags| flags & 1 == 1)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn with(&self, span_id: &str, sampled: bool) -> Self {
        Self(format!("00-{}-{span_id}-0{}", self.id(), u8::from(sampled)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_keeps_the_trace_and_only_valid_headers_parse() {
        let root = Trace::start();
        let child = root.child();
        assert_eq!(child.id(), root.id());
        assert_ne!(child, root);
        assert!(child.is_sampled() && !root.unsampled().child().is_sampled());
        assert_eq!(Trace::parse(child.as_str()), Some(child));
        assert_eq!(Trace::parse("00-abc-def-01"), None);
        assert_eq!(Trace::parse(&format!("{}\r\nX: y", root.as_str())), None);
    }
}
