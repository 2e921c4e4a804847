# TypeScript's checker, and for their types the packages that the web pages' libraries come from.
command -v npm >/dev/null || debian_packages npm
npm_tools "typescript@7.1.2 $(xargs <"$here/../internal/server/web/assets/libraries/VERSIONS.txt")" tsc
