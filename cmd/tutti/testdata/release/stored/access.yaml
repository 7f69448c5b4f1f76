version: 1
keys:
  - {name: search, key: not-a-real-key-0123, ensembles: [words], rate: 200, burst: 400, priority: low}
  - {name: operator, sha256: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08, ensembles: "*", rights: [admin, debug]}
anonymous: {ensembles: [words], rate: 5}
