use serde_json::json;

use super::*;

fn render_as(flavor: Flavor, missing_key: MissingKey, text: &str) -> String {
    let data = json!({
        "name": "Shop_Web",
        "n": 3,
        "tags": ["b", "a", "b"],
        "path": {"path": "apps/prod/shop", "segments": ["apps", "prod", "shop"]},
        "labels": {"env": "prod", "off": ""},
    });
    Templates::new(flavor, missing_key)
        .render(text, &Data::new(&data))
        .unwrap_or_else(|error| format!("error: {error}"))
}

fn render(text: &str) -> String {
    render_as(Flavor::ApplicationSet, MissingKey::NoValue, text)
}

#[test]
fn functions_give_what_sprig_gives() {
    for (pipeline, expected) in [
        (".name | lower | replace \"_\" \"-\" | trunc 6", "shop-w"),
        (".name | trunc -3", "Web"),
        ("substr 1 3 .name", "ho"),
        ("title \"a big-day\"", "A Big-Day"),
        ("index .path.segments 1", "prod"),
        (".path.path | dir | base", "prod"),
        ("clean \"a/./b/../../../c\"", "../c"),
        ("ext \"a.b/c.tar.gz\"", ".gz"),
        ("(split \"/\" .path.path)._2", "shop"),
        ("splitList \"/\" .path.path | rest | join \".\"", "prod.shop"),
        (".absent | default \"x\" | quote", "\"x\""),
        ("quote .n .absent \"a\\\"b\"", r#""3" "a\"b""#),
        ("coalesce .labels.off .labels.env", "prod"),
        ("eq .n 3 | ternary \"y\" \"n\"", "y"),
        ("and .absent (fail \"not reached\")", "<no value>"),
        ("dig \"labels\" \"env\" \"none\" .", "prod"),
        ("dig \"labels\" \"x\" \"y\" \"none\" .", "none"),
        ("hasKey .absent \"a\"", "false"),
        (".tags | uniq | sortAlpha | toJson", r#"["a","b"]"#),
        ("merge (dict \"env\" \"dev\" \"off\" 1) .labels | mustToJson", r#"{"env":"dev","off":1}"#),
        ("mergeOverwrite (dict \"env\" \"dev\") .labels | toJson", r#"{"env":"prod","off":""}"#),
        ("pick .labels \"env\" | toYaml | nindent 2", "\n  env: prod"),
        ("(fromYaml \"a: [yes]\").a | first", "true"),
        ("fromYamlArray \"- 1\" | len", "1"),
        ("toJson \"a&b\"", r#""a\u0026b""#),
        ("add .n \"4\" 1 | mul 2", "16"),
        ("addf 0.1 0.2", "0.3"),
        ("until 3", "[0 1 2]"),
        ("seq 5 -2 0", "5 3 1"),
        ("printf \"%s-%03d\" .name .n", "Shop_Web-003"),
        ("regexReplaceAll \"^(\\\\w+)/.*\" .path.path \"${1}!\"", "apps!"),
        ("semverCompare \">= 1.28-0, <2\" \"v1.30.1\"", "true"),
        ("semverCompare \">=1.28-0\" \"v1.30.1-eks\"", "true"),
        ("semverCompare \"1.2.x || 2 - 3\" \"1.3\"", "false"),
        ("\"abc\" | sha1sum | trunc 8", "a9993e36"),
        ("adler32sum \"Wikipedia\"", "300286872"),
        ("\"a\" | b64enc | b64dec", "a"),
        ("kebabcase \"myHTTPServer\"", "my-http-server"),
        ("camelcase \"http_server\"", "HttpServer"),
        ("normalize \"_Feature/A.b_\"", "feature-a.b"),
        ("slugify 12 \"feat/My.very long name\"", "feat-my-very"),
        ("slugify 10 false \"feat/My.very long name\"", "feat-my-ve"),
    ] {
        assert_eq!(render(&format!("{{{{ {pipeline} }}}}")), expected, "{pipeline}");
    }
}

#[test]
fn a_resource_set_has_its_own_delimiters_and_inputs() {
    let text =
        "{{ a }} << inputs.name | slugify >> <<- range inputs.tags >> << . >><< end >> << bool \"true\" >>";
    assert_eq!(render_as(Flavor::ResourceSet, MissingKey::Error, text), "{{ a }} shop_web b a b true");
}

#[test]
fn a_missing_key_prints_no_value_or_fails() {
    assert_eq!(render("{{ .absent }}"), "<no value>");
    let strict = MissingKey::from_option("missingkey=error").unwrap();
    assert!(render_as(Flavor::ApplicationSet, strict, "{{ .absent }}").contains("no entry for key: absent"));
}

#[test]
fn set_changes_a_variable_and_is_refused_where_it_would_be_lost() {
    let text = "{{ $d := dict }}{{ range .tags }}{{ $_ := set $d . 1 }}{{ end }}{{ keys $d }}";
    assert_eq!(render(text), "[a b]");
    assert!(render("{{ $_ := set .labels \"a\" 1 }}").contains("can change only a variable"));
}

#[test]
fn nothing_reads_the_environment_the_network_or_the_clock() {
    for call in ["env \"HOME\"", "expandenv \"$HOME\"", "getHostByName \"localhost\"", "now", "uuidv4"] {
        assert!(render(&format!("{{{{ {call} }}}}")).contains("there is no template function"), "{call}");
    }
}

#[test]
fn runaway_templates_stop_at_a_limit() {
    let call_twice = |n: u32| format!("{{{{template \"{n}\"}}}}").repeat(2);
    let doubling: String =
        (0..60).map(|n| format!("{{{{define \"{n}\"}}}}{}{{{{end}}}}", call_twice(n + 1))).collect();
    for text in [
        "{{ range 9000000000 }}{{ end }}",
        "{{ $x := \"a\" }}{{ range 99 }}{{ $x = print $x $x }}{{ end }}",
        "{{ $x := 1 }}{{ range 99 }}{{ $x = list $x $x }}{{ end }}",
        "{{ $x := 1 }}{{ range 9999 }}{{ $x = list $x }}{{ end }}",
        "{{ repeat 9000000000 \"a\" }}",
        "{{ until 9000000000 }}",
        "{{ printf (repeat 9000 \"%[1]s\") (repeat 900000 \"a\") }}",
        "{{ define \"a\" }}{{ template \"a\" }}{{ end }}{{ template \"a\" }}",
        &format!("{doubling}{{{{define \"60\"}}}}{{{{end}}}}{{{{template \"0\"}}}}"),
    ] {
        let result = render(text);
        assert!(result.starts_with("error: ") && result.contains("limit"), "{text}: {result:.200}");
    }
}
