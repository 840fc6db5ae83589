//! The builders, and what each empty form becomes.

use std::collections::{BTreeMap, HashSet};

use becalm_affinity::{Error, Nodes, Peers, Placement, Selector, Spread, label, tidy};
use k8s_openapi::api::core::v1::{Affinity, PodSpec};
use serde_json::{Value, json};

const NONE: [&str; 0] = [];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn built(placement: Placement) -> Value {
    json!(placement.affinity().unwrap())
}

fn terms(nodes: impl Into<Nodes>) -> Value {
    built(Placement::new().require_nodes(nodes))["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
        .clone()
}

fn error(placement: Placement) -> String {
    placement.apply_to(&mut PodSpec::default()).unwrap_err().to_string()
}

fn is_in(key: &str, value: &str) -> Value {
    json!({"key": key, "operator": "In", "values": [value]})
}

fn affinity(value: Value) -> Affinity {
    serde_json::from_value(value).unwrap()
}

fn requiring(terms: Value) -> Affinity {
    affinity(json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}))
}

#[test]
fn an_empty_list_is_left_out_or_refused() {
    for nodes in [
        Nodes::all_of(Vec::<Nodes>::new()),
        label("pair").none_of(NONE).into(),
        label("pair").one_of_if_any(NONE).into(),
        Nodes::not_named(NONE),
        Nodes::named_if_any(NONE),
        Nodes::any_of([label("zone").is("a"), label("pair").none_of(NONE)]),
    ] {
        let placement = Placement::new().require_nodes(nodes.clone()).prefer_nodes(1, nodes);
        assert_eq!(placement.affinity(), Ok(None));
    }
    assert_eq!(tidy(&requiring(json!([]))), Ok(None));
    let hollow = json!({"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": {}}]}, "podAffinity": {REQUIRED: []}});
    assert_eq!(tidy(&affinity(hollow)), Ok(None));
}

#[test]
fn one_of_nothing_drops_its_alternative_and_then_names_its_key() {
    let either = Nodes::any_of([label("zone").is("a"), label("pair").one_of(NONE)]);
    assert_eq!(terms(either), json!([{"matchExpressions": [is_in("zone", "a")]}]));
    let message = error(Placement::new().require_nodes(label("pair").one_of(NONE)));
    assert!(message.starts_with("required node affinity: pair must be one of an empty list"));
    assert!(message.contains("one_of_if_any"));

    assert!(matches!(tidy(&requiring(json!([{}]))), Err(Error::MatchesNothing { .. })));
    let empty_in = json!({"matchExpressions": [{"key": "pair", "operator": "In", "values": []}]});
    for terms in [json!([{}, empty_in]), json!([empty_in, {}])] {
        let existing = requiring(terms);
        assert!(matches!(tidy(&existing), Err(Error::EmptyList { key, .. }) if key == "pair"));
        assert_eq!(Placement::new().and_omitting_empty(&existing).affinity(), Ok(None));
    }
}

#[test]
fn two_requirements_must_both_hold() {
    let zone = label("zone").is("a");
    let disk = label("disk").is("ssd");
    let both = built(Placement::new().require_nodes(zone.clone()).require_nodes(disk.clone()));
    let expected = json!([{"matchExpressions": [is_in("disk", "ssd"), is_in("zone", "a")]}]);
    assert_eq!(both["nodeAffinity"][REQUIRED]["nodeSelectorTerms"], expected);

    let named = |name| json!({"matchExpressions": [is_in("disk", "ssd")], "matchFields": [is_in("metadata.name", name)]});
    assert_eq!(terms(Nodes::named(["b", "a", "b"]).and(disk)), json!([named("a"), named("b")]));
}

#[test]
fn the_rules_that_a_pod_has_are_kept() {
    let users = requiring(json!([{"matchExpressions": [is_in("zone", "a")]}]));
    let mut pod = PodSpec { affinity: Some(users.clone()), ..Default::default() };
    Placement::new().one_per_node([("app", "web")]).apply_to(&mut pod).unwrap();
    let result = pod.affinity.unwrap();
    assert_eq!(result.node_affinity, users.node_affinity);
    let term = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"});
    assert_eq!(json!(result.pod_anti_affinity), json!({REQUIRED: [term]}));
}

#[test]
fn an_empty_selector_must_be_asked_for() {
    assert_eq!(json!(Selector::all().build().unwrap()), json!({}));
    let empty = [
        Selector::from(&BTreeMap::new()),
        label("app").none_of(NONE).into(),
        Selector::from(&Selector::all().build().unwrap().unwrap()),
    ];
    for selector in empty {
        assert!(matches!(selector.build(), Err(Error::EmptySelector { .. })));
        assert!(error(Placement::new().one_per_node(selector)).contains("Selector::all()"));
    }
    let optional = Selector::from(label("app").one_of_if_any(NONE));
    assert_eq!(optional.build(), Ok(None));
    assert_eq!(Placement::new().one_per_node(optional).affinity(), Ok(None));

    let apart = |term| affinity(json!({"podAntiAffinity": {REQUIRED: [term]}}));
    let everything = apart(json!({"topologyKey": "zone", "labelSelector": {}}));
    assert_eq!(tidy(&everything), Ok(Some(everything)));
    assert_eq!(tidy(&apart(json!({"topologyKey": "zone"}))), Ok(None));
    let empty_in = json!({"matchExpressions": [{"key": "app", "operator": "In"}]});
    let existing = apart(json!({"topologyKey": "zone", "labelSelector": empty_in}));
    assert_eq!(Placement::new().and_omitting_empty(&existing).affinity(), Ok(None));
}

#[test]
fn no_namespaces_never_become_the_pods_own() {
    let peers = || Peers::in_zone([("app", "db")]);
    for nowhere in
        [peers().namespaces(NONE), peers().namespace_selector(label("team").one_of(NONE))]
    {
        assert_eq!(Placement::new().require_apart(nowhere.clone()).affinity(), Ok(None));
        assert!(error(Placement::new().require_near(nowhere)).contains("empty list"));
    }
}

#[test]
fn equal_preferences_both_stay_and_equal_requirements_do_not() {
    let rules = Placement::new().prefer_nodes(60, label("a").exists()).one_per_node([("a", "b")]);
    let once = rules.affinity().unwrap();
    let twice = built(rules.and(&once));
    assert_eq!(twice["nodeAffinity"][PREFERRED].as_array().unwrap().len(), 2);
    assert_eq!(twice["podAntiAffinity"][REQUIRED].as_array().unwrap().len(), 1);
}

#[test]
fn the_order_of_the_input_does_not_show() {
    let build = || {
        let values: HashSet<String> = (0..30).map(|n| format!("v{n}")).collect();
        let start =
            Placement::new().require_nodes(Nodes::named(&values).and(label("a").none_of(&values)));
        built(values.iter().fold(start, |rules, value| {
            rules.prefer_nodes(5, label(value).exists()).one_per_node([("app", value)])
        }))
    };
    assert_eq!(build(), build());
}

#[test]
fn mistakes_name_the_rule_and_the_value() {
    let new = Placement::new;
    let web = [("app", "web")];
    let preferring = |test| {
        affinity(
            json!({"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": {"matchExpressions": [test]}}]}}),
        )
    };
    let cases = [
        (
            new().prefer_nodes(1, label("a").is("a b")),
            r#"preferred node affinity: the value of a is "a b""#,
        ),
        (
            new().require_nodes(label("a/b/c").exists()),
            r#"required node affinity: a key is "a/b/c""#,
        ),
        (new().require_nodes(label("cores").greater_than(-1)), r#"cores is "-1""#),
        (new().require_nodes(Nodes::named(["Node"])), r#"name is "Node""#),
        (
            new().prefer_apart(101, Peers::on_node(web)),
            r#"preferred pod anti-affinity: the weight is "101""#,
        ),
        (
            new().require_near(Peers::sharing("", web)),
            r#"required pod affinity: the topology key is """#,
        ),
        (
            new().require_near(Peers::on_node(web).match_label_keys(["app"])),
            r#"matchLabelKeys is "app""#,
        ),
        (new().spread(Spread::over("zone", web).max_skew(0)), r#"topology spread: maxSkew is "0""#),
        (new().spread(Spread::over("zone", web).min_domains(2)), r#"minDomains is "2""#),
        (new().spread_over_zones(web).spread_over_zones([("app", "db")]), "another constraint"),
        (
            new().and(&preferring(json!({"key": "a", "operator": "Gt", "values": ["abc"]}))),
            r#"is "abc""#,
        ),
        (
            new().and(&preferring(json!({"key": "a", "operator": "Exists", "values": ["x"]}))),
            r#"is "x""#,
        ),
        (
            new().and(&preferring(json!({"key": "a", "operator": "in", "values": ["x"]}))),
            r#"is "in""#,
        ),
    ];
    for (placement, expected) in cases {
        let message = error(placement);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_cross_product_stops_at_its_limit() {
    let either =
        |n| Nodes::any_of([label(format!("k{n}")).is("a"), label(format!("k{n}")).is("b")]);
    assert_eq!(terms(Nodes::all_of((0..10).map(either))).as_array().unwrap().len(), 1024);
    let huge = Placement::new().require_nodes(Nodes::all_of((0..64).map(either))).affinity();
    assert!(matches!(huge, Err(Error::TooManyTerms { limit: 1024, .. })));
}

#[test]
fn a_result_that_could_not_be_stored_is_refused_before_it_is_built() {
    let names =
        |prefix: &str, count: u32| (0..count).map(|n| format!("{prefix}{n}")).collect::<Vec<_>>();
    let term = |excluded| {
        let field = |operator, values| json!({"key": "metadata.name", "operator": operator, "values": values});
        json!({"matchFields": [field("In", names("a", 1000)), field("NotIn", names("b", excluded))]})
    };
    for excluded in [500, 5000] {
        assert!(matches!(tidy(&requiring(json!([term(excluded)]))), Err(Error::TooLarge { .. })));
    }
    let preferred = vec![json!({"weight": 1, "preference": term(20)}); 100];
    assert!(matches!(
        tidy(&affinity(json!({"nodeAffinity": {PREFERRED: preferred}}))),
        Err(Error::TooLarge { .. })
    ));
    assert!(tidy(&requiring(json!([term(20)]))).is_ok());
}

#[test]
fn required_peers_that_no_one_pod_can_be_are_an_error() {
    let near = |a: Peers, b: Peers| Placement::new().require_near(a).require_near(b).affinity();
    let db = || Peers::on_node([("app", "db")]);
    let cache = || Peers::in_zone([("app", "cache")]);
    for impossible in [
        near(db(), cache()),
        near(db(), Peers::on_node(label("app").does_not_exist())),
        near(db().namespaces(["a"]), db().namespaces(["b"])),
        Placement::new()
            .require_near(db())
            .and(&Placement::new().require_near(cache()).affinity().unwrap())
            .affinity(),
    ] {
        assert!(matches!(
            impossible,
            Err(Error::MatchesNothing { rule: "required pod affinity", .. })
        ));
    }
    assert!(near(db(), Peers::in_zone([("tier", "storage")])).is_ok());
    assert!(Placement::new().require_near(db()).prefer_near(1, cache()).affinity().is_ok());
}

#[test]
fn a_default_gives_way_to_the_pods_own_rule_for_its_key() {
    let web = [("app", "web")];
    let db = [("app", "db")];
    let new = Placement::new;
    let pod_of = |rules: &Placement| {
        let mut pod = PodSpec::default();
        rules.apply_to(&mut pod).map(|()| pod).unwrap()
    };
    let zones = || Spread::over("zone", web);
    let racks = || Spread::over("rack", web);
    let ssd = || label("disk").is("ssd");
    let linux = || label("os").is("linux");
    // Each row has ours, the pod's own, what stays of ours, and whether a plain `apply_to` gives way too.
    for (ours, own, stays, is_a_clash) in [
        (
            new().spread(zones()).spread(racks()),
            new().spread(zones().max_skew(2)),
            new().spread(racks()),
            true,
        ),
        (new().spread(zones()), new().spread(zones().required()), new(), true),
        (
            new().spread(zones().required()),
            new().spread(zones().required().max_skew(3)),
            new(),
            true,
        ),
        (new().spread(zones().required()), new().spread(zones()), new(), false),
        (
            new().require_near(Peers::in_zone(web)),
            new().require_near(Peers::in_zone(db)),
            new(),
            true,
        ),
        (new().one_per_node(web), new().prefer_apart(1, Peers::on_node(web)), new(), false),
        (
            new().prefer_apart(1, Peers::in_zone(web)).one_per_node(web),
            new().require_near(Peers::in_zone(web)),
            new().one_per_node(web),
            false,
        ),
        (
            new().require_nodes(ssd()).require_nodes(linux()),
            new().prefer_nodes(1, label("disk").is("hdd")),
            new().require_nodes(linux()),
            false,
        ),
        (
            new().require_nodes(Nodes::any_of([ssd(), linux()])),
            new().require_nodes(label("disk").is("hdd")),
            new(),
            false,
        ),
        (
            new().prefer_nodes(5, Nodes::named(["a"])),
            new().require_nodes(Nodes::named(["b"])),
            new(),
            false,
        ),
    ] {
        let [mut expected, mut by_defaults, mut by_adding] = [(); 3].map(|()| pod_of(&own));
        stays.apply_to(&mut expected).unwrap();
        ours.apply_as_defaults(&mut by_defaults).unwrap();
        ours.apply_to(&mut by_adding).unwrap();
        assert_eq!(by_defaults, expected);
        assert_eq!(by_adding == expected, is_a_clash, "{by_adding:?}");
    }
}
