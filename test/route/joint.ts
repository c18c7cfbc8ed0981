import { create } from "../support/events.js";

/** A table for each way to have several owners or none, each with a child. */
export const JOINT_TABLES = {
  teams: { key: "id", store: "store" },
  members: { key: "id", store: "store", parent: { table: "teams", via: "team" } },
  users: { key: "id", claimed_by: [{ table: "members", via: "user" }] },
  avatars: { key: "id", parent: { table: "users", via: "user", all_owners: true } },
  files: {
    key: "id",
    claimed_by: [
      { table: "avatars", via: "file" },
      { table: "cities", via: "file" },
    ],
  },
  countries: { key: "id", shared: true },
  cities: { key: "id", parent: { table: "countries", via: "country", all_owners: true } },
  notes: { key: "id", store: "store", where: { private: false } },
  replies: { key: "id", parent: { table: "notes", via: "note" } },
};

export const member = (id: string, store: string | null, user: string, team: string | null = null) => ({
  id,
  store,
  user,
  team,
});

/** Each user is named after the stores that claim it. The stores north and north2 are t1's, and south is t2's. */
export const jointRows = () => [
  ...["u-north", "u-north-north2", "u-north-south", "u-nobody"].flatMap((id) => [
    create("users", { id, name: `name of ${id}` }),
    create("avatars", { id: id.replace("u-", "a-"), user: id, file: null }),
  ]),
  create("members", member("m-north-1", "north", "u-north")),
  create("members", member("m-north-2", "north", "u-north-north2")),
  create("members", member("m-north-3", "north", "u-north-south")),
  create("members", member("m-north2", "north2", "u-north-north2")),
  create("members", member("m-south", "south", "u-north-south")),
  create("countries", { id: "nz", name: "New Zealand" }),
  create("cities", { id: "nelson", country: "nz", file: null }),
  create("notes", { id: "n-open", store: "north", private: false }),
  create("notes", { id: "n-secret", store: "north", private: true, text: "secret text" }),
  create("replies", { id: "r-secret", note: "n-secret", text: "secret reply" }),
];
