PRAGMA user_version = 3;

INSERT INTO vocabulary SELECT kind.key, word.value, 3 FROM json_each('{
    "code": ["pod-rejected", "node-plugin-missing", "not-admitted", "value-missing", "value-breaks-chart"]
}') AS kind, json_each(kind.value) AS word;
