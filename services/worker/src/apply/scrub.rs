//! Keeps the values of a bundle's Secrets out of what the cluster says back.

use serde_json::Value;
use tender_proto::{ids::Hidden, scrub};
use tender_telemetry::{Service, Span};

use crate::kubernetes::{ApiError, Fields, ObjectId};

#[derive(Default)]
pub(super) struct Scrubber(scrub::Scrubber);

impl std::ops::Deref for Scrubber {
    type Target = scrub::Scrubber;

    fn deref(&self) -> &scrub::Scrubber {
        &self.0
    }
}

impl Scrubber {
    pub fn of(objects: &[Value]) -> Self {
        Self(scrub::Scrubber::of(objects))
    }

    pub fn and(self, sensitive: &[Hidden]) -> Self {
        Self(self.0.and(sensitive))
    }

    /// For applying one object, whose name may hold a secret.
    pub fn span(&self, id: &ObjectId) -> Span {
        let span = Span::part(Service::Worker, || self.scrub(&format!("apply {}", id.kind)));
        span.with_text("tender.object", || self.scrub(&id.to_string()))
    }

    /// What may be said of a request for `id` that failed.
    pub fn describe(&self, id: &ObjectId, error: &ApiError) -> String {
        match error {
            // The message may quote any part of a Secret, the live one included, in any form.
            ApiError::Refused { code, status } if id.is("", "Secret") => {
                let fields: Vec<_> = status.list("/details/causes").iter().map(|cause| cause.text("/field")).collect();
                let mend = match code.as_u16() {
                    404 => "its namespace does not exist".into(),
                    401 | 403 => "check the worker's permissions, quotas and admission policies".into(),
                    _ if fields.is_empty() => "check that its values are strings, in base64 under `data`".into(),
                    _ => format!("check {}", self.scrub(&fields.join(", "))),
                };
                format!("the API server answered {code}, in words that may quote the Secret; {mend}")
            }
            _ => self.scrub(&error.to_string()),
        }
    }
}
