//! Archives and single manifests by URL.

use tar::EntryType;

use super::*;

fn archive(url: &str) -> Value {
    json!({"archive": {"url": url}})
}

/// A `.tar.gz` with a good manifest and then one header written as given, which `tar` itself would refuse.
fn with_entry(kind: EntryType, path: &str, link: &str, size: u64) -> Vec<u8> {
    let mut builder =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    let good = manifest("good");
    for (kind, path, link, size, content) in
        [(EntryType::Regular, "docs/good.txt", "", good.len() as u64, &*good), (kind, path, link, size, "")]
    {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(size);
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_link_name_literal(link).unwrap();
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

#[test]
fn an_archive_keeps_its_paths_and_a_manifest_needs_no_ending() {
    let (desk, server) = (Desk::new(), FileServer::start(Scheme::Http));
    let files = [("./app-1.0/deploy/a.yaml", &*manifest("inner")), ("app-1.0/other.yaml", "not: an object")];
    let url = server.put("/app.tar.gz", tar_gz(&files));
    let spec = json!({"source": archive(&url), "path": "app-1.0/deploy"});
    desk.repo.put("moorline.yaml", &[release("app", spec)]);
    desk.render(&[desk.repo.folder()]).gives(&["inner"]);
    for path in ["/install.yaml", "/install.YML", "/latest"] {
        desk.render_source(archive(&server.put(path, manifest(path))), json!([])).gives(&[path]);
    }
}

#[test]
fn a_checksum_is_enforced_and_then_saves_the_download() {
    let (desk, server) = (Desk::new(), FileServer::start(Scheme::Http));
    let url = server.put("/a.yaml", manifest("one"));
    let (right, wrong) = (sha256(manifest("one")), sha256("other"));
    let pinned =
        |url: &str, sum: &str| desk.render_source(json!({"archive": {"url": url, "sha256": sum}}), json!([]));
    pinned(&url, &wrong).refuses(&["checksum", &right, &wrong]);
    pinned(&url, "abc").refuses(&["64 hexadecimal digits"]);
    assert_eq!(desk.cached(), [] as [PathBuf; 0]);
    pinned(&url, &right).gives(&["one"]);
    let requests = server.visits.all().len();
    pinned(&url, &right.to_uppercase()).gives(&["one"]);
    assert_eq!(server.visits.all().len(), requests);
    pinned(&server.url("/elsewhere.yaml"), &right).refuses(&["404"]);
}

#[test]
fn a_torn_empty_or_foreign_download_is_refused_and_leaves_nothing() {
    let (desk, server) = (Desk::new(), FileServer::start(Scheme::Http));
    let whole = tar_gz(&[("a.yaml", &manifest("one"))]);
    for (url, problem) in [
        (server.put_torn("/torn.yaml", manifest("one").repeat(2)), "broke off"),
        (server.put("/cut.tar.gz", &whole[..whole.len() - 4]), "cannot unpack"),
        (server.put("/empty.yaml", ""), "it is empty"),
        (server.put("/empty.tar.gz", tar_gz(&[])), "it is empty"),
        (server.put("/page.tar.gz", "<html>Sign in</html>"), "neither a .tar.gz nor a manifest"),
        (server.answer_with("/busy.yaml", 503), "503"),
    ] {
        desk.render_source(archive(&url), json!([])).refuses(&[&url, problem]);
        assert_eq!(desk.cached(), [] as [PathBuf; 0]);
    }
}

#[test]
fn an_archive_cannot_reach_outside_itself() {
    let (desk, server) = (Desk::new(), FileServer::start(Scheme::Http));
    let outside = write_file(desk.path("outside.yaml"), manifest("outside"));
    let outside = outside.to_str().unwrap();
    let render = |kind, path, link| {
        desk.render_source(archive(&server.put("/a.tgz", with_entry(kind, path, link, 0))), json!([]))
    };
    render(EntryType::Regular, "../../../outside.yaml", "").refuses(&["leaves the archive"]);
    render(EntryType::Regular, outside, "").refuses(&["leaves the archive"]);
    render(EntryType::Link, "a.yaml", outside).refuses(&["leaves the archive"]);
    render(EntryType::Symlink, "a.yaml", outside).refuses(&["a.yaml"]);
    render(EntryType::Symlink, "docs", "..").refuses(&["both a folder and"]);
    render(EntryType::Fifo, "a.yaml", "").refuses(&["no file, folder or link"]);
    assert_eq!(std::fs::read_to_string(outside).unwrap(), manifest("outside"));
    render(EntryType::Symlink, "a.yaml", "docs/good.txt").gives(&["good"]);
    render(EntryType::Link, "a.yaml", "docs/good.txt").gives(&["good"]);
}

#[test]
fn an_archive_cannot_expand_past_the_limit() {
    let (desk, server) = (Desk::new(), FileServer::start(Scheme::Http));
    let announced = with_entry(EntryType::Regular, "huge.yaml", "", 1 << 40);
    let mut zeros = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut zeros, &vec![0; 1 << 20]).unwrap();
    let padded = [tar_gz(&[("a.yaml", &manifest("one"))]), zeros.finish().unwrap().repeat(300)].concat();
    for content in [announced, padded] {
        desk.render_source(archive(&server.put("/a.tgz", content)), json!([])).refuses(&["limit of 256 MiB"]);
    }
    assert_eq!(desk.cached(), [] as [PathBuf; 0]);
}

#[test]
fn a_token_follows_redirects_only_within_its_prefix() {
    let desk = Desk::new();
    let (forge, storage) = (FileServer::start(Scheme::Https), FileServer::start(Scheme::Https));
    let url = forge.redirect("/team/latest.yaml", "/team/v1.yaml");
    forge.redirect("/team/v1.yaml", "/team-b/v1.yaml");
    forge.redirect("/team-b/v1.yaml", &storage.url("/team/blob?signature=signed-secret"));
    let credential = json!({"prefix": forge.url("/team"), "token": {"env": "TOKEN"}, "caFile": PKI.ca_file});
    let render = desk.render_source(archive(&url), json!([credential])).env("TOKEN", "the-token");
    render.refuses(&["404"]).never_mentions(&["the-token", "signed-secret"]);
    let visits = [forge.visits.all(), storage.visits.all()].concat();
    let sent: Vec<_> = visits.iter().map(|visit| visit.header("authorization")).collect();
    assert_eq!(sent, [Some("Bearer the-token"), Some("Bearer the-token"), None, None]);
    storage.put("/team/blob", manifest("one"));
    render.gives(&["one"]);
}

#[test]
fn a_redirect_may_neither_give_up_tls_nor_loop() {
    let desk = Desk::new();
    let (secure, plain) = (FileServer::start(Scheme::Https), FileServer::start(Scheme::Http));
    let render =
        |url: String| desk.render_source(archive(&url), json!([])).env("SSL_CERT_FILE", &PKI.ca_file);
    render(secure.redirect("/down.yaml", &plain.put("/a.yaml", manifest("one")))).refuses(&["not HTTPS"]);
    render(secure.redirect("/loop.yaml", "/loop.yaml")).refuses(&["redirects without end"]);
    assert!(plain.visits.all().is_empty());
}

#[test]
fn allowed_urls_hold_on_boundaries_and_through_dot_segments() {
    let (desk, server) = (Desk::new(), FileServer::start(Scheme::Http));
    let render = |path: &str| {
        desk.repo.put("moorline.yaml", &[release("app", json!({"source": archive(&server.url(path))}))]);
        desk.render_config(
            json!({"url": desk.repo.folder(), "allowedUrls": [server.url("/team")]}),
            json!([]),
        )
    };
    for path in ["/team-b/a.yaml", "/team/../b/a.yaml", "/team/%2e%2e/b/a.yaml"] {
        render(path).refuses(&["allowedUrls"]);
    }
    assert!(server.visits.all().is_empty());
    server.put("/team/a.yaml", manifest("one"));
    render("/team/a.yaml").gives(&["one"]);
}
