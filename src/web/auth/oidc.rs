//! OpenID Connect: the authorization code flow, with PKCE.

mod claims;
mod transport;

use std::{error::Error, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet,
    IssuerUrl, Nonce, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError, Scope,
    TokenResponse,
    core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata},
};
use serde::{Deserialize, Serialize};
use url::Url;

use self::transport::Transport;
use crate::{
    cluster::User,
    config::{Oidc, is_private_transport},
    manifest::{Digest, Hasher},
    sync::Services,
    web::{error::ApiError, expiring::Expiring},
};

/// Short, since the provider may rotate its keys. It keeps anonymous visitors from flooding the provider.
const METADATA_LIFETIME: Duration = Duration::from_secs(10);

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

pub struct Provider {
    transport: Transport,
    metadata: Expiring<CoreProviderMetadata>,
}

/// The secrets of one sign-in, which the browser keeps in a cookie until it comes back.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub state: String,
    nonce: String,
    verifier: String,
}

/// Of all that decides who a session's user is.
pub fn settings_digest(oidc: &Oidc) -> Digest {
    let Oidc { issuer, client_id, username_claim, groups_claim, prefix, .. } = oidc;
    Hasher::default().add_json(&(issuer, client_id, username_claim, groups_claim, prefix)).finish()
}

impl Provider {
    pub fn new(services: Arc<Services>) -> Self {
        Self { transport: Transport(services), metadata: Expiring::default() }
    }

    /// Gives the provider's page to send the browser to.
    pub async fn begin(&self, oidc: &Oidc) -> Result<(Url, Attempt), ApiError> {
        let metadata = self.discover(oidc).await?;
        // `groups` is no standard scope, and some providers refuse one that they do not know.
        let has_groups = metadata.scopes_supported().is_some_and(|all| all.iter().any(|it| **it == "groups"));
        let scopes = ["email", "profile"].into_iter().chain(has_groups.then_some("groups"));
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state, nonce) = client(oidc, metadata)?
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(scopes.map(|scope| Scope::new(scope.to_owned())))
            .set_pkce_challenge(challenge)
            .url();
        let (state, nonce) = (state.secret().clone(), nonce.secret().clone());
        Ok((url, Attempt { state, nonce, verifier: verifier.secret().clone() }))
    }

    /// Trades the code for an ID token and verifies that. Gives its user, and when it expires.
    pub async fn finish(
        &self,
        oidc: &Oidc,
        attempt: Attempt,
        code: String,
    ) -> Result<(User, DateTime<Utc>), ApiError> {
        let client = client(oidc, self.discover(oidc).await?)?;
        let exchange =
            client.exchange_code(AuthorizationCode::new(code)).map_err(|error| unusable(&error))?;
        let exchange = exchange.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier));
        let tokens = exchange.request_async(&self.transport).await.map_err(|error| match error {
            RequestTokenError::ServerResponse(refusal) => ApiError::unauthorized(format!(
                "the identity provider refused the sign-in: {}",
                refusal.error()
            )),
            // The parser's message may quote a token.
            RequestTokenError::Parse(..) => {
                ApiError::unavailable("the identity provider's answer cannot be read")
            }
            other => unusable(&other),
        })?;
        let id_token = tokens
            .id_token()
            .ok_or_else(|| ApiError::unavailable("the identity provider sent no ID token"))?;
        let verified =
            id_token.claims(&client.id_token_verifier(), &Nonce::new(attempt.nonce)).map_err(|error| {
                ApiError::unauthorized(format!("the ID token is not valid: {}", causes(&error)))
            })?;
        let user = claims::user(oidc, &claims::of_verified(&id_token.to_string()))
            .map_err(ApiError::unauthorized)?;
        Ok((user, verified.expiration()))
    }

    async fn discover(&self, oidc: &Oidc) -> Result<CoreProviderMetadata, ApiError> {
        let key = Digest::of(&oidc.issuer);
        if let Some(metadata) = self.metadata.get(key) {
            return Ok(metadata);
        }
        let issuer = IssuerUrl::new(oidc.issuer.clone()).map_err(|error| unusable(&error))?;
        let metadata = CoreProviderMetadata::discover_async(issuer, &self.transport)
            .await
            .map_err(|error| unusable(&error))?;
        if !is_private_transport(metadata.authorization_endpoint().url()) {
            return Err(ApiError::unavailable("the identity provider's sign-in page is not HTTPS"));
        }
        self.metadata.insert(key, metadata.clone(), METADATA_LIFETIME);
        Ok(metadata)
    }
}

fn client(oidc: &Oidc, metadata: CoreProviderMetadata) -> Result<Client, ApiError> {
    let secret = oidc.client_secret.as_ref().map(|secret| secret.read()).transpose();
    let secret = secret.map_err(|error| unusable(&error))?.map(ClientSecret::new);
    let client = CoreClient::from_provider_metadata(metadata, ClientId::new(oidc.client_id.clone()), secret);
    Ok(client.set_redirect_uri(RedirectUrl::from_url(oidc.redirect_url.clone())))
}

/// The cause is for whoever runs the daemon. The visitor is anonymous, and may not learn of its files or network.
fn unusable(error: &(dyn Error + 'static)) -> ApiError {
    tracing::warn!("cannot use the identity provider: {}", causes(error));
    ApiError::unavailable("the identity provider cannot be used just now; the daemon's log says why")
}

fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
