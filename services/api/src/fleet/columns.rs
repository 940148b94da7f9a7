//! Which clusters are on the map, and how they are divided into few enough columns to read.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tender_proto::{ids::ResourceKey, kinds::Kind, outputs, resource::TAGS_FROM};

use super::{Claim, FleetQuery};
use crate::{Api, Visitor};

pub const MOST_SINGLE: usize = 40;
const MOST_GROUPS: usize = 16;
const SMALLEST_RANGE: usize = 20;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Column {
    pub label: String,
    pub clusters: usize,
    pub offline: usize,
    /// The filters that leave only this column's clusters.
    pub query: FleetQuery,
    /// If the column is one cluster.
    pub cluster: Option<Member>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    pub handle: String,
    /// Absent, as is all that follows, if the caller may see only their own services there.
    pub resource: Option<ResourceKey>,
    pub tags: BTreeMap<String, String>,
    pub offline: bool,
}

pub struct Layout {
    pub columns: Vec<Column>,
    pub grouped_by: Option<String>,
    pub groupings: Vec<String>,
    /// In order of handle.
    pub offline: Vec<String>,
    pub offline_digest: blake3::Hash,
    /// By handle, the column.
    pub places: HashMap<String, usize>,
    /// Of all that a row's count depends on, while every cluster is online.
    pub digest: blake3::Hash,
}

impl Api {
    /// In order of handle: the clusters that the visitor may see, and those that their services' statuses name.
    pub(super) fn members(&self, visitor: &Visitor, claims: &BTreeMap<String, Vec<Claim>>) -> Vec<Member> {
        let (directory, mut members) = (self.directory(), BTreeMap::new());
        let mut clusters = self.live_of_kind(Kind::Cluster);
        clusters.retain(|found| directory.shows(visitor, &found.value));
        clusters.sort_by_key(|found| !found.value.is_placeholder());
        for cluster in clusters.iter().map(|found| &found.value) {
            let Some(handle) = cluster.handle() else { continue };
            let read = outputs::read(cluster, TAGS_FROM, |stack| self.outputs_for(cluster, stack)).unwrap_or_default();
            let tags = cluster.spec.get("tags").and_then(Value::as_object).into_iter().flatten().chain(&read.values);
            let member = Member {
                handle: handle.into(),
                resource: Some(cluster.key.clone()),
                tags: tags.map(|(key, value)| (key.clone(), outputs::as_text(value))).collect(),
                offline: self.worker_problem(handle, self.fleet.presence(handle)).is_some(),
            };
            members.insert(handle, member);
        }
        for listed in claims.values().flatten().filter_map(Claim::status).flat_map(|status| &status.clusters) {
            let unseen = || Member { handle: listed.cluster.clone(), ..Member::default() };
            members.entry(&listed.cluster).or_insert_with(unseen);
        }
        members.into_values().collect()
    }
}

impl FleetQuery {
    pub fn terms(&self) -> impl Iterator<Item = &str> {
        self.tags.split(',').map(str::trim).filter(|term| !term.is_empty())
    }

    fn admits(&self, Member { handle, tags, .. }: &Member) -> bool {
        let holds = |term: &str| match (term.split_once('='), term.strip_prefix('!')) {
            (Some((key, value)), _) => {
                let has = |key: &str| tags.get(key.trim()).is_some_and(|actual| actual == value.trim());
                key.strip_suffix('!').map_or_else(|| has(key), |key| !has(key))
            }
            (None, Some(key)) => !tags.contains_key(key.trim()),
            (None, None) => tags.contains_key(term),
        };
        handle.contains(&self.search)
            && *handle >= self.from
            && (self.to.is_empty() || *handle <= self.to)
            && self.terms().all(holds)
    }
}

pub fn lay_out(mut members: Vec<Member>, query: &FleetQuery) -> Layout {
    members.retain(|member| query.admits(member));
    let groupings = groupings(&members);
    let finest = groupings.iter().max_by_key(|(_, values)| **values).filter(|_| members.len() > MOST_SINGLE);
    let grouped_by = groupings.get_key_value(query.by.as_str()).or(finest).map(|(key, _)| key.to_string());
    let base = FleetQuery { by: String::new(), ..query.clone() };
    let groups = match &grouped_by {
        Some(key) => by_tag(&members, key, &base),
        None if members.len() <= MOST_SINGLE => by_range(&members, 1, &base),
        None => by_range(&members, members.len().div_ceil(MOST_GROUPS).max(SMALLEST_RANGE), &base),
    };
    let (mut columns, mut places, mut digest) = (Vec::new(), HashMap::new(), blake3::Hasher::new());
    for (place, (column, group)) in groups.into_iter().enumerate() {
        for Member { handle, .. } in &group {
            places.insert(handle.clone(), place);
            let marks = [0xff, place as u8, u8::from(column.cluster.is_some())];
            digest.update(handle.as_bytes()).update(&marks);
        }
        let offline = group.iter().filter(|member| member.offline).count();
        columns.push(Column { clusters: group.len(), offline, ..column });
    }
    let offline: Vec<_> = members.iter().filter(|member| member.offline).map(|member| member.handle.clone()).collect();
    Layout {
        columns,
        grouped_by,
        groupings: groupings.into_keys().map(String::from).collect(),
        offline_digest: blake3::hash(offline.join("\n").as_bytes()),
        offline,
        places,
        digest: digest.finalize(),
    }
}

/// With the number of columns that each gives. A tag that no term could name is left out.
fn groupings(members: &[Member]) -> BTreeMap<&str, usize> {
    let mut tags = BTreeMap::<&str, (BTreeSet<&str>, usize)>::new();
    for (key, value) in members.iter().flat_map(|member| &member.tags) {
        let (values, holders) = tags.entry(key).or_default();
        values.extend((values.len() <= MOST_GROUPS).then_some(value.as_str()));
        *holders += 1;
    }
    let is_plain = |text: &str| !text.contains(',') && text == text.trim();
    tags.retain(|key, (values, _)| is_plain(key) && !key.contains(['=', '!']) && values.iter().all(|it| is_plain(it)));
    let sized =
        tags.into_iter().map(|(key, (values, holders))| (key, values.len() + usize::from(holders < members.len())));
    sized.filter(|(_, columns)| (2..=MOST_GROUPS).contains(columns)).collect()
}

fn by_tag<'a>(members: &'a [Member], key: &str, base: &FleetQuery) -> Vec<(Column, Vec<&'a Member>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    members.iter().for_each(|member| groups.entry(member.tags.get(key)).or_default().push(member));
    let column = |value: Option<&String>| {
        let term = value.map_or_else(|| format!("!{key}"), |value| format!("{key}={value}"));
        let tags = base.terms().chain([term.as_str()]).collect::<Vec<_>>().join(",");
        let label = value.cloned().unwrap_or_else(|| format!("no {key}"));
        Column { label, query: FleetQuery { tags, ..base.clone() }, ..Column::default() }
    };
    groups.into_iter().map(|(value, group)| (column(value), group)).collect()
}

fn by_range<'a>(members: &'a [Member], size: usize, base: &FleetQuery) -> Vec<(Column, Vec<&'a Member>)> {
    let column = |range: &'a [Member]| {
        let (first, last) = (range.first()?, range.last()?);
        let (from, to) = (first.handle.clone(), last.handle.clone());
        let (label, cluster) =
            if size == 1 { (from.clone(), Some(first.clone())) } else { (format!("{from} …"), None) };
        let query = FleetQuery { from, to, ..base.clone() };
        Some((Column { label, query, cluster, ..Column::default() }, range.iter().collect()))
    };
    members.chunks(size).filter_map(column).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fleet(size: usize) -> Vec<Member> {
        let member = |at: usize| {
            let tags = [("region", format!("r{}", at % 7)), ("own", at.to_string()), ("odd", format!("a,{}", at % 9))];
            let tags = tags.into_iter().chain(at.is_multiple_of(50).then(|| ("canary", "yes".into())));
            let tags = tags.map(|(key, value)| (key.into(), value)).collect();
            Member { handle: format!("c{at:04}"), tags, ..Member::default() }
        };
        (0..size).map(member).collect()
    }

    /// The handles that following every column leads to, and the most steps that it takes.
    fn descend(members: &[Member], query: &FleetQuery) -> (Vec<String>, usize) {
        let (mut handles, mut depth) = (Vec::new(), 0);
        let columns = lay_out(members.to_vec(), query).columns;
        assert!(columns.len() <= MOST_SINGLE);
        for column in columns {
            let within: Vec<_> = members.iter().filter(|it| column.query.admits(it)).cloned().collect();
            assert_eq!(within.len(), column.clusters);
            let (found, steps) =
                column.cluster.map_or_else(|| descend(&within, &column.query), |it| (vec![it.handle], 0));
            handles.extend(found);
            depth = depth.max(steps + 1);
        }
        (handles, depth)
    }

    #[test]
    fn each_of_5000_clusters_is_a_few_narrow_tables_away() {
        let members = fleet(5000);
        let (mut handles, depth) = descend(&members, &FleetQuery::default());
        handles.sort();
        assert_eq!(handles, members.iter().map(|it| it.handle.clone()).collect::<Vec<_>>());
        assert!(depth <= 5, "{depth}");
    }

    #[test]
    fn a_term_may_have_spaces_and_may_be_negated() {
        let admitted = |tags: &str| {
            let query = FleetQuery { tags: tags.into(), ..FleetQuery::default() };
            fleet(14).iter().filter(|member| query.admits(member)).count()
        };
        let terms = ["region = r1", "region!=r1", "region != r1", "canary!=yes", "! canary"];
        assert_eq!(terms.map(admitted), [2, 12, 12, 13, 13]);
    }

    #[test]
    fn a_tag_is_chosen_only_for_a_large_fleet_or_on_request() {
        let by =
            |size, by: &str| lay_out(fleet(size), &FleetQuery { by: by.into(), ..FleetQuery::default() }).grouped_by;
        assert_eq!([by(40, ""), by(40, "odd")], [None, None]);
        assert_eq!([by(41, ""), by(41, "own"), by(40, "canary")].map(Option::unwrap), ["region", "region", "canary"]);
    }
}
