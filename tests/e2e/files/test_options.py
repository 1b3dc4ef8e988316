"""The options `elevated` and `details`."""


def test_an_elevated_call_has_root_s_permissions_and_the_user_s_name(stack, box, folder):
    files = f"{box.path}/files"
    box.sh(f"mkdir -m 700 {folder}; install -m 4755 /dev/null {folder}/old")
    params = {"path": f"{folder}/sub/new", "user": "user"}
    stack.http.put(files, data=b"x", params=params, expect=403)
    for path in "sub/new", "old":
        elevated = params | {"path": f"{folder}/{path}", "elevated": "true"}
        stack.http.put(files, data=b"x", params=elevated)
        assert stack.http.get(files, params=elevated).body == b"x"
    assert box.sh(f"cd {folder}; stat -c %U:%a sub sub/new old").split() == [
        *("user:755", "user:644", "user:755")
    ]
    for _ in range(8):  # whichever of the agent's threads serves it
        stack.http.get(files, params=params, expect=403)


def test_details_name_the_owner_the_attributes_and_a_link_s_end(stack, box, folder):
    box.sh(
        f"mkdir {folder}; cd {folder}; touch f; chown user:4321 f; ln -s f one; ln -s one two;"
        """ln -s absent broken; python3 -c 'import os; os.setxattr("f", "user.k", b"v\\n")'"""
    )
    listed = stack.http.get(f"{box.path}/files:list", params={"path": folder, "details": "true"})
    details = {file["name"]: file["details"] for file in listed.json["files"]}
    assert (details["f"]["owner"], details["f"]["group"]) == ("user", "4321")
    assert details["f"]["attributes"] == [{"name": "user.k", "value": "v\n"}]
    assert (details["two"]["target_path"], details["two"]["target_type"]) == (f"{folder}/f", "file")
    assert details["broken"]["target_path"] == ""
    assert "details" not in stack.http.get(f"{box.path}/files:stat", params={"path": folder}).json
