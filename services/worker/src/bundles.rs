//! Fetches bundles. They are kept compressed, so applying one again needs no gateway and little memory.

use bytes::Bytes;
use tender_bus::GatewayClient;
use tender_proto::{
    codec,
    rpc::FetchBundle,
    task::{Bundle, CHUNK_BYTES, Rendered},
    trace::Trace,
};

pub(crate) struct Packed {
    chunks: Vec<Bytes>,
    objects: u32,
    limit: usize,
}

impl Packed {
    pub async fn fetch(
        gateway: &GatewayClient,
        service: &str,
        rendered: &Rendered,
        limit: usize,
        trace: Option<&Trace>,
    ) -> Result<Self, String> {
        let mut call = FetchBundle { service: service.into(), blob: rendered.bundle.clone(), index: 0 };
        let mut chunks = Vec::new();
        loop {
            let chunk = gateway.insist(&call, trace).await;
            let chunk = chunk.map_err(|refusal| format!("cannot fetch the bundle: {refusal}"))?;
            if chunk.count as usize > limit.div_ceil(CHUNK_BYTES) {
                return Err(too_large(limit));
            }
            chunks.push(chunk.zstd);
            call.index += 1;
            if call.index >= chunk.count {
                return Ok(Self { chunks, objects: rendered.objects, limit });
            }
        }
    }

    pub fn unpack(&self) -> Result<Bundle, String> {
        let mut bytes = Vec::new();
        for chunk in &self.chunks {
            let chunk = zstd::bulk::decompress(chunk, CHUNK_BYTES);
            bytes.extend(chunk.map_err(|error| format!("cannot unpack the bundle: {error}"))?);
            if bytes.len() > self.limit {
                return Err(too_large(self.limit));
            }
        }
        let bundle: Bundle = codec::decode(&bytes).map_err(|error| format!("cannot read the bundle: {error}"))?;
        if bundle.objects.len() != self.objects as usize {
            return Err(format!("the bundle has {} objects, and its task says {}", bundle.objects.len(), self.objects));
        }
        Ok(bundle)
    }
}

fn too_large(limit: usize) -> String {
    format!("the bundle is over this worker's limit of {limit} bytes; split the service or raise the limit")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bundle_is_unpacked_whole_and_within_its_limit_or_not_at_all() {
        let objects = vec![json!({"data": "x".repeat(CHUNK_BYTES)})];
        let bundle = Bundle { namespace: "web".into(), options: Default::default(), objects, sensitive: Vec::new() };
        let bytes = codec::encode(&bundle).unwrap();
        let packed = |size, take, objects, limit| {
            let chunks = bytes.chunks(size).take(take).map(|chunk| zstd::bulk::compress(chunk, 0).unwrap().into());
            Packed { chunks: chunks.collect(), objects, limit }.unpack()
        };
        assert!(packed(CHUNK_BYTES, 2, 1, bytes.len()) == Ok(bundle));
        assert!(packed(CHUNK_BYTES, 2, 1, bytes.len() - 1).is_err_and(|error| error.contains("limit")));
        assert!(packed(CHUNK_BYTES, 1, 1, usize::MAX).is_err());
        assert!(packed(CHUNK_BYTES, 2, 2, usize::MAX).is_err());
        assert!(packed(CHUNK_BYTES + 1, 2, 1, usize::MAX).is_err());
    }
}
