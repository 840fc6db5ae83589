//! Names that mean something in a URL, which the RBAC kinds allow. Older majors of kube leave them as
//! they are.

use becalm_retry::Retry;
use k8s_openapi::api::rbac::v1::Role;
use kube::{Api, ResourceExt};

use crate::{Fixture, typed};

/// A Role, and the stored Role `a`, which a URL that is cut short would name.
async fn role_beside_a(fixture: &Fixture<'_>, name: &str) -> (Role, Role) {
    let role = |name| fixture.object("rbac.authorization.k8s.io/v1", "Role", name);
    let mut named: Role = typed(role(name));
    // An apply that sets no field leaves no entry in managedFields, and so nothing that we may delete.
    named.annotations_mut().insert("example.com/note".into(), "ours".into());
    (named, typed(fixture.put(&role("a")).await))
}

fn label(role: &mut Role) {
    role.labels_mut().insert("changed".into(), "yes".into());
}

#[tokio::test]
async fn an_apply_an_update_and_a_delete_reach_the_named_object_alone() {
    let fixture = Fixture::new().await;
    let roles = Api::<Role>::namespaced(fixture.server.client(), &fixture.namespace);
    for name in ["a?b", "a#b", "a b", "a:ü"] {
        let (role, bystander) = role_beside_a(&fixture, name).await;
        let applied = fixture.applier.apply(&role).await.unwrap();
        assert_eq!(applied.object().name_any(), name);
        Retry::new().update(&roles, name, label).await.unwrap();
        let all = roles.list(&Default::default()).await.unwrap().items;
        assert_eq!((all.len(), &all[0], all[1].labels().len()), (2, &bystander, 1));

        let _ = fixture.applier.delete(&role).await.unwrap();
        assert_eq!(roles.list(&Default::default()).await.unwrap().items, [bystander]);
    }
}

#[tokio::test]
async fn a_name_that_is_a_path_is_refused_before_any_request() {
    let fixture = Fixture::new().await;
    let roles = Api::<Role>::namespaced(fixture.user.client(), &fixture.namespace);
    for name in ["a/", "%61", ".", "..", "../roles/a"] {
        let (role, _) = role_beside_a(&fixture, name).await;
        fixture.applier.apply(&role).await.unwrap_err();
        Retry::new().update(&roles, name, label).await.unwrap_err();
        fixture.applier.delete(&role).await.unwrap_err();
    }
    assert_eq!(fixture.requests().await, [""; 0]);
}
