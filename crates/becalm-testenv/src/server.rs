use std::{fmt, path::Path, time::Duration};

use k8s_openapi::{
    api::core::v1::Namespace,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, ResourceExt,
    api::{
        ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, Patch, PatchParams,
        PostParams,
    },
};
use tokio::{
    sync::OnceCell,
    time::{Instant, sleep},
};

use crate::{Audit, Builder, Error, User, process::Folder, user::Endpoint};

const CRD_LIMIT: Duration = Duration::from_secs(30);

/// A running etcd and kube-apiserver. Dropping it kills them and removes their files.
pub struct TestServer {
    folder: Folder,
    endpoint: Endpoint,
    admin: User,
}

impl TestServer {
    pub(crate) fn new(folder: Folder, endpoint: Endpoint, admin: User) -> Self {
        Self { folder, endpoint, admin }
    }

    /// Starts a server with the default options.
    ///
    /// # Errors
    /// As [`Builder::start`].
    pub async fn start() -> Result<Self, Error> {
        Self::builder().start().await
    }

    /// Options for a server.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// One server for all tests of this process. The first call starts it; it ends with the process.
    ///
    /// # Errors
    /// As [`Builder::start`].
    pub async fn shared() -> Result<&'static Self, Error> {
        static SHARED: OnceCell<TestServer> = OnceCell::const_new();
        SHARED.get_or_try_init(Self::start).await
    }

    /// A new client for the user `admin`, who may do anything. See [`User::client`].
    pub fn client(&self) -> Client {
        self.admin.client()
    }

    /// A kubeconfig file for `admin`.
    pub fn kubeconfig(&self) -> &Path {
        self.admin.kubeconfig()
    }

    /// A user with only the rights that RBAC bindings give to `name`. A ServiceAccount is named
    /// `system:serviceaccount:NAMESPACE:NAME`.
    ///
    /// # Errors
    /// If its kubeconfig cannot be written.
    pub async fn user(&self, name: &str) -> Result<User, Error> {
        self.endpoint.user(Some(name), &[]).await
    }

    /// A user who may do anything, under a name of its own in the audit log.
    ///
    /// # Errors
    /// If its kubeconfig cannot be written.
    pub async fn superuser(&self, name: &str) -> Result<User, Error> {
        self.endpoint.user(Some(name), &["system:masters"]).await
    }

    /// Creates a namespace that no other test has, and returns its name.
    ///
    /// # Errors
    /// If the server refuses.
    pub async fn namespace(&self) -> Result<String, Error> {
        let metadata = ObjectMeta { generate_name: Some("test-".into()), ..Default::default() };
        let created = Api::all(self.client())
            .create(&PostParams::default(), &Namespace { metadata, ..Default::default() })
            .await
            .map_err(Error::request("create a namespace"))?;
        Ok(created.name_any())
    }

    /// Applies a CRD, and returns once each of its served versions is in discovery and answers.
    ///
    /// # Errors
    /// If the server refuses it, or does not serve it within 30 seconds.
    pub async fn install_crd(&self, crd: &CustomResourceDefinition) -> Result<(), Error> {
        let (client, name) = (self.client(), crd.name_any());
        Api::<CustomResourceDefinition>::all(client.clone())
            .patch(&name, &PatchParams::apply("becalm-testenv").force(), &Patch::Apply(crd))
            .await
            .map_err(Error::request(format!("apply the CRD {name}")))?;
        let deadline = Instant::now() + CRD_LIMIT;
        while let Err(reason) = served(&client, crd).await {
            if Instant::now() > deadline {
                return Err(Error::CrdNotServed { name, reason: reason.to_string() });
            }
            sleep(Duration::from_millis(25)).await;
        }
        Ok(())
    }

    /// Marks the present end of the audit log, to ask later what was requested since.
    pub fn audit(&self) -> Audit {
        self.admin.audit()
    }
}

async fn served(client: &Client, crd: &CustomResourceDefinition) -> Result<(), crate::Cause> {
    let names = &crd.spec.names;
    for version in crd.spec.versions.iter().filter(|version| version.served) {
        let kind = GroupVersionKind::gvk(&crd.spec.group, &version.name, &names.kind);
        let discovered = client.list_api_group_resources(&kind.api_version()).await?;
        if !discovered.resources.iter().any(|resource| resource.name == names.plural) {
            return Err("it is not in discovery; do its names clash with another CRD's?".into());
        }
        let resource = ApiResource::from_gvk_with_plural(&kind, &names.plural);
        let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
        api.list_metadata(&ListParams::default().limit(1)).await?;
    }
    Ok(())
}

impl fmt::Debug for TestServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestServer")
            .field("port", &self.endpoint.port)
            .field("folder", &self.folder.path())
            .finish()
    }
}
