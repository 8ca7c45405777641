# On a tag such as v0.1.0, build both images and the chart, and publish them.
#
# The repository's variable REGISTRY says where: a host and a path, in lower case. The secrets REGISTRY_USER and
# REGISTRY_PASSWORD log in there. GitHub's own registry needs neither.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
  packages: write
jobs:
  publish:
    runs-on: ubuntu-24.04
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - name: Check the registry and the version
        run: |
          : "${REGISTRY:?set the variable REGISTRY in the settings of the repository}"
          version=${GITHUB_REF_NAME#v}
          grep -qFx "version = \"$version\"" pyproject.toml || { echo "pyproject.toml is not at $version"; exit 1; }
          echo "VERSION=$version" >> "$GITHUB_ENV"
      - name: Make room for the engine's image
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc /opt/hostedtoolcache/CodeQL
      - name: Build the images
        run: |
          for target in router engine; do
            docker build -f k8s/Dockerfile --target "$target" -t "$REGISTRY/callgate-$target:$VERSION" .
          done
      - name: Package the chart, with those images as its defaults
        run: |
          sed -i "s|repository: callgate-|repository: $REGISTRY/callgate-|" helm/callgate/values.yaml
          helm package helm/callgate --version "$VERSION" --app-version "$VERSION"
      - name: Publish
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          echo "$REGISTRY_PASSWORD" | docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin
          echo "$REGISTRY_PASSWORD" | helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin
          docker push "$REGISTRY/callgate-router:$VERSION"
          docker push "$REGISTRY/callgate-engine:$VERSION"
          helm push "callgate-$VERSION.tgz" "oci://$REGISTRY/charts"
